import { Document, isMap, isSeq, visit } from 'yaml';
import { parseConfig } from '../load.js';
import type { Definitions } from './definitions.js';
import { Notes } from './notes.js';
import { TopologyImport } from './topology.js';
import { importUsers } from './users.js';

const OWN_PARAMETERS = ['cluster_name', 'internal_cluster_id', 'imported_definition_hash_value', 'cluster_tags'];

export interface Imported {
  /** A configuration that passes `check`. */
  readonly yaml: string;
  /** What could not be carried over. */
  readonly notes: readonly string[];
}

/** @throws if the export has no such virtual host. */
export function importDefinitions(all: Definitions, wanted?: string): Imported {
  const notes = new Notes();
  const vhost = chooseVhost(all, wanted, notes);
  const own = Object.fromEntries(
    Object.entries(all).map(([section, items]) => [
      section,
      items.filter((item) => !('vhost' in item) || item.vhost === vhost),
    ]),
  ) as Definitions;
  const { exchanges, queues } = new TopologyImport(own, notes);
  const auth = importUsers(own, notes);
  for (const { name } of all.global_parameters) {
    if (!OWN_PARAMETERS.includes(name))
      notes.add(`parameter "${name}"`, 'left out, since Causeway has nothing like it');
  }
  const limits = all.vhosts.find(({ name }) => name === vhost)?.limits;
  if (Object.keys(limits ?? {}).length > 0) notes.add(`virtual host "${vhost}"`, 'its limits are left out');

  const document = new Document(
    {
      ...(vhost !== '/' && { vhost }),
      ...(exchanges.size > 0 && { exchanges }),
      ...(queues.size > 0 && { queues }),
      auth,
    },
    { aliasDuplicateObjects: false },
  );
  visit(document, {
    Seq(_, list) {
      list.flow = !list.items.some(isMap);
      for (const item of list.items) if (isMap(item) || isSeq(item)) item.flow = true;
    },
  });
  const yaml = document.toString({ lineWidth: 0, blockQuote: false });
  parseConfig(yaml);
  return { yaml, notes: [...notes.all] };
}

function chooseVhost({ vhosts, exchanges, queues }: Definitions, wanted: string | undefined, notes: Notes): string {
  const sizes = new Map(vhosts.map(({ name }) => [name, 0]));
  const add = (vhost: string | undefined, weight: number) =>
    vhost === undefined || sizes.set(vhost, (sizes.get(vhost) ?? 0) + weight);
  for (const { vhost } of queues) add(vhost, 1);
  for (const { vhost } of exchanges) add(vhost, 1 / (exchanges.length + 1));
  const names = [...sizes].sort((a, b) => b[1] - a[1]).map(([name]) => name);
  if (wanted !== undefined && names.length > 0 && !sizes.has(wanted)) {
    throw new Error(`it has no virtual host "${wanted}", only ${names.join(', ')}`);
  }
  const chosen = wanted ?? names[0] ?? '/';
  for (const name of names.filter((other) => other !== chosen)) {
    notes.add(`virtual host "${name}"`, 'left out, since a gateway has one: --vhost chooses it');
  }
  return chosen;
}
