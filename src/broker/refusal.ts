/** The AMQP reply codes with which the broker refuses an operation. */
export const RefusalCode = {
  ACCESS_REFUSED: 403,
  NOT_FOUND: 404,
  RESOURCE_LOCKED: 405,
  PRECONDITION_FAILED: 406,
} as const;

/** The broker will not do what was asked. Over AMQP this closes the channel with `code`. */
export class Refusal extends Error {
  readonly code: number;

  constructor(
    readonly codeName: keyof typeof RefusalCode,
    message: string,
  ) {
    super(message);
    this.code = RefusalCode[codeName];
  }
}

/** Names an entity as RabbitMQ does, since some clients match on the text. */
export function describe(kind: 'queue' | 'exchange', name: string): string {
  return `${kind} '${name}' in vhost '/'`;
}

/** A text with the name of the virtual host filled in where `describe` has left the default. */
export function inVhost(text: string, vhost: string): string {
  return text.replaceAll("' in vhost '/'", () => `' in vhost '${vhost}'`);
}
