import type { Claim } from '../broker/storage.js';

/** The changes between one caller's wait and the next. */
class Stretch implements Claim {
  /** Its messages that no consumer has finished with, or `Infinity` if it holds anything that only a flush makes safe. */
  open = 0;
  /** The commit that it is in, once it has ended. */
  commit = Infinity;
  done: ((stored: boolean) => void) | undefined;
  next: Stretch | undefined;
  readonly #onReleased: () => void;

  constructor(onReleased: () => void) {
    this.#onReleased = onReleased;
  }

  release(): void {
    if (--this.open === 0) this.#onReleased();
  }
}

/**
 * Those who wait for the disk, in one line. The first is answered when its commit is flushed, or sooner if all its
 * changes are messages that consumers have finished with. Nobody passes another, so an answer always means that
 * everything before it is safe, whoever changed it.
 */
export class Waiters {
  /** How many have joined the line, and how many of them have been answered. */
  joined = 0;
  answered = 0;
  /** The commit that takes the changes made now. */
  #commit = 1;
  /** `joined` when the last commit began. */
  #committed = 0;
  #isChecking = false;
  #needsFlush = false;

  readonly #checkSoon = (): void => {
    if (this.#isChecking) return;
    this.#isChecking = true;
    queueMicrotask(this.#check);
  };

  #last = new Stretch(this.#checkSoon);
  #first = this.#last;

  /** Someone waits for changes that are in no commit yet. */
  get awaitsCommit(): boolean {
    return this.joined > Math.max(this.answered, this.#committed);
  }

  /** Those changes are more than messages. */
  get needsFlush(): boolean {
    return this.#needsFlush;
  }

  /** Notes a message, which is safe once it is flushed or its claim is released. */
  claim(): Claim {
    this.#last.open++;
    return this.#last;
  }

  /** Notes a change that is safe only once it is flushed. */
  requireFlush(): void {
    this.#last.open = Infinity;
    this.#needsFlush = true;
  }

  add(done: (stored: boolean) => void): void {
    this.joined++;
    this.#last.done = done;
    if (this.#last.open === 0) this.#checkSoon();
    this.#endStretch();
  }

  /** Returns the number of the commit that takes all changes so far. */
  beginCommit(): number {
    this.#endStretch();
    this.#committed = this.joined;
    this.#needsFlush = false;
    return this.#commit++;
  }

  /** Answers those who wait for this commit or an earlier one. */
  endCommit(commit: number, stored: boolean): void {
    while (this.#first.commit <= commit) this.#answerFirst(stored);
    // The changes of a failed commit are still to be stored, so nobody behind them is safe without a flush.
    if (stored) this.#check();
    else this.#first.open = Infinity;
  }

  #endStretch(): void {
    const ended = this.#last;
    ended.commit = this.#commit;
    this.#last = ended.next = new Stretch(this.#checkSoon);
  }

  readonly #check = (): void => {
    this.#isChecking = false;
    while (this.#first.next && this.#first.open === 0) this.#answerFirst(true);
  };

  #answerFirst(stored: boolean): void {
    const first = this.#first;
    const { done } = first;
    this.#first = first.next as Stretch;
    // A page may keep its claims for long, and must not keep the whole line with them.
    first.next = first.done = undefined;
    if (!done) return;
    this.answered++;
    done(stored);
  }
}
