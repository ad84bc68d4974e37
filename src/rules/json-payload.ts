import { LimitError } from './rule-error.js';

export class TooDeepError extends LimitError {
  constructor(maxDepth: number) {
    super('nesting', maxDepth, 'the payload is nested deeper');
  }
}
