import { describe } from 'vitest';
import { runGateway } from '../support/gateway.js';
import { groupContract } from '../support/group-contract.js';

describe('a group of gateways, with another Causeway as the upstream', () => {
  groupContract(async () => ({ port: (await runGateway()).port('amqp'), path: '' }));
});
