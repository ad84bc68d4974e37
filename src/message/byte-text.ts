/** The bytes that text spells, or `undefined` if it spells none. Node alone would pass over what it cannot read. */
export function readBytes(text: string, encoding: 'utf8' | 'hex' | 'base64'): Buffer | undefined {
  if (encoding === 'utf8') return Buffer.from(text);
  if (encoding === 'hex') {
    const digits = text.replace(/^0x|[\s:]/gi, '');
    return /[^\da-f]/i.test(digits) || digits.length % 2 === 1 ? undefined : Buffer.from(digits, 'hex');
  }
  const bare = text.replace(/\s/g, '').replace(/==?$/, '');
  return /[^\w+/-]/.test(bare) || bare.length % 4 === 1 ? undefined : Buffer.from(bare, 'base64');
}
