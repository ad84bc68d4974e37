import { createHash } from 'node:crypto';
import { ByteReader } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import { readTable, writeTable } from '../message/field-table.js';
import type { FieldValue } from '../message/field-value.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from './specs.js';
import type { Storage } from './storage.js';
import { Table } from './table.js';

/** Stored definitions of one kind. Each is an AMQP field table of the listed fields. */
export class DefinitionTable<T extends object> {
  readonly #table: Table;
  readonly #fields: readonly (keyof T & string)[];
  readonly #out = new ByteWriter(8192);

  constructor(storage: Storage, name: string, fields: readonly (keyof T & string)[]) {
    this.#table = new Table(storage, name, { isVital: true });
    this.#fields = fields;
  }

  *all(): Generator<T> {
    for (const { value } of this.#table.rows()) yield Object.fromEntries(readTable(new ByteReader(value))) as T;
  }

  put(name: string, definition: T): void {
    writeTable(this.#out, new Map(this.#fields.map((field) => [field, definition[field] as FieldValue])));
    const value = this.#out.take();
    const key = keyOf(name);
    if (!this.#table.get(key)?.equals(value)) this.#table.put(key, value);
  }

  isChanging(name: string): boolean {
    return this.#table.isChanging(keyOf(name));
  }

  delete(name: string): void {
    this.#table.delete(keyOf(name));
  }
}

function keyOf(name: string): string {
  return name.length < 40 ? name : createHash('sha256').update(name).digest('base64');
}

/** The durable exchanges and queues, and the bindings that clients made between them. */
export class Definitions {
  readonly exchanges: DefinitionTable<ExchangeSpec>;
  /** `id` names the queue's lanes. */
  readonly queues: DefinitionTable<QueueSpec & { readonly id: number }>;
  readonly bindings: DefinitionTable<BindingSpec>;

  constructor(storage: Storage) {
    this.exchanges = new DefinitionTable(storage, 'exchanges', [
      'name',
      'type',
      'durable',
      'autoDelete',
      'internal',
      'arguments',
    ]);
    this.queues = new DefinitionTable(storage, 'queues', ['id', 'name', 'durable', 'autoDelete', 'arguments']);
    this.bindings = new DefinitionTable(storage, 'bindings', [
      'source',
      'destinationKind',
      'destination',
      'key',
      'arguments',
    ]);
  }
}
