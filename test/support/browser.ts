// Set SCREENSHOTS to a directory to keep a picture of each view.

import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';

const FLAGS = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];

let browser: Browser;
beforeAll(async () => {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  browser = await chromium.launch({ executablePath, args: FLAGS });
});
afterAll(() => browser.close());

/** `faults` fills with script errors, policy violations, dialogs and requests to anywhere else. */
export async function open(gateway, hash = '', options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, ...options });
  onTestFinished(() => context.close());
  const page = await context.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => line.type() === 'error' && faults.push(line.text()));
  const questions = [];
  page.on('dialog', (dialog) => {
    (dialog.type() === 'confirm' ? questions : faults).push(dialog.message());
    dialog.accept();
  });
  page.on('request', (sent) => sent.url().startsWith(gateway.url('http')) || faults.push(sent.url()));
  await page.goto(`${gateway.url('http')}/${hash}`);
  const shows = (selector) =>
    expect.poll(() => page.locator(selector).allTextContents(), { timeout: 20_000, interval: 100 });
  const picture = (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
  const press = (name, within = page) => within.getByRole('button', { name, exact: true }).click();
  return { page, faults, questions, shows, picture, press };
}
