import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { Message } from '../../../src/message/message.js';
import { configWith, mapped } from '../../support/uplink.js';

const bodyOf = (rule, payload, files = {}, settings = {}) => {
  const result = mapped({ ...settings, rules: [{ topic: '#', ...rule }] }, files)(payload);
  return result.rejected ? result : result[0].body.toString();
};

describe('body', () => {
  test.each([
    [{ id: '${payload.id}', next: '${payload.id + 1}' }, '{"id":1800000000000000123,"next":1800000000000000124}'],
    [
      { a: '${payload.absent}', b: '${payload.nothing}', c: ['${payload.absent}', 1, 'x${payload.n}'] },
      '{"b":null,"c":[null,1,"x2.5"]}',
    ],
    [{ raw: '${hex.decode("ff00")}', at: '${timestamp(0)}' }, '{"raw":"/wA=","at":"1970-01-01T00:00:00.000Z"}'],
    ['${payload.s}', 'a"b'],
    ['${{topic: payload.n}}', '{"a":2.5}'],
    [{ s: '${payload.s}' }, '{"s":"a\\"b"}'],
    ['${payload.n}', '2.5'],
    ['${payload.absent}', { rejected: 'body: it reads a field that is missing' }],
    [{ a: '${payload.s * 2}' }, { rejected: expect.stringMatching(/^body: cannot evaluate payload.s \* 2/) }],
  ])('%j gives %j', (body, made) => {
    expect(bodyOf({ body }, '{"id":1800000000000000123,"nothing":null,"n":2.5,"s":"a\\"b"}')).toEqual(made);
  });

  test("it replaces the device's content type, and without it the bytes are not copied", () => {
    const rules = [{ body: { a: 1 }, persistent: true, messageId: 'id-${qos}' }, { body: 'text' }, { decode: 'text' }];
    const payload = Buffer.from('x');
    const apply = mapped({ rules: rules.map((rule) => ({ topic: '#', ...rule })) });
    const [json, text, plain] = apply('', { payload, qos: 0, properties: { contentType: 'old' } });
    expect(json.properties).toMatchObject({ contentType: 'application/json', deliveryMode: 2, messageId: 'id-0' });
    expect(text.properties).toMatchObject({ contentType: undefined, deliveryMode: 1 });
    expect(plain.body).toBe(payload);
  });

  test('a let is worked out only if it is read, and names itself when it fails', () => {
    const rule = { let: { bad: '${1 / payload.zero.size()}', twice: '${payload.n * 2}', more: { v: '${twice + 1}' } } };
    expect(bodyOf({ ...rule, body: '${more}' }, { n: 2, zero: [] })).toBe('{"v":5}');
    expect(bodyOf({ ...rule, body: '${bad}' }, { zero: [] }).rejected).toMatch(/^body: let bad: .*division by zero/);
  });

  test('a downlink rule reshapes too', () => {
    const downlink = [{ queue: 'q', topic: 'to/${payload.device}', body: { w: '${payload.target}' }, encode: 'cbor' }];
    const [rule] = configWith({ queues: { q: {} }, downlink }).downlink;
    const apply = (text) => rule.apply(Message.of('', 'q', {}, Buffer.from(text)));
    expect(apply('{"device":"a","target":5}')).toEqual({
      topic: 'to/a',
      payload: Buffer.from('a1617705', 'hex'),
      contentType: 'application/cbor',
    });
    expect(apply('oops')).toEqual({ problem: 'the payload is not JSON' });
  });
});

describe('forEach', () => {
  const split = (rule, settings = {}) =>
    mapped({
      ...settings,
      rules: [{ topic: '#', forEach: '${payload}', routingKey: '${index}', body: '${item}', ...rule }],
    });
  const parts = (messages) => messages.map(({ routingKey, body }) => `${routingKey}=${body}`);

  test('it takes a list or a map, and each part has its own id and its own lets', () => {
    expect(parts(split({})({ a: 1, b: [2] }))).toEqual(['a=1', 'b=[2]']);
    const messages = split({ let: { twice: '${item * 2}' }, when: 'twice > 2', body: '${twice}', messageId: 'm' })([
      1, 2, 3,
    ]);
    expect(parts(messages)).toEqual(['1=4', '2=6']);
    expect(messages.map(({ properties }) => properties.messageId)).toEqual(['m:1', 'm:2']);
  });

  test.each([
    [[1, 2, 3], 'forEach: there are more parts than limits.parts (2)'],
    [7, 'forEach: expected a list or a map, but found double'],
    [[1, 'x'], expect.stringMatching(/^body: /)],
    [['9'.repeat(300), 1], 'forEach: the parts together are larger than limits.messageBytes (100)'],
  ])('%j is rejected whole', (payload, rejected) => {
    expect(split({ body: '${item * 1 > 0}' }, { limits: { parts: 2, messageBytes: 100 } })(payload)).toEqual({
      rejected,
    });
  });

  test('a when that does not read the part comes first', () => {
    expect(split({ when: 'payload != 7' })(7)).toEqual([]);
  });
});

describe('codecs', () => {
  const JSON_TEXT = '{"id":18446744073709551615,"ms":1700000000000,"t":-1.5,"l":[true,null,"é"]}';

  test.each([['json'], ['cbor'], ['msgpack'], ['msgpack', 'gzip']])('%s reads what it writes', (...names) => {
    const [{ body }] = mapped({ rules: [{ topic: '#', encode: names }] })(JSON_TEXT);
    expect(bodyOf({ decode: names.toReversed(), body: '${payload}' }, body)).toBe(JSON_TEXT);
  });

  test.each([
    ['cbor', 'a201020304', '{"1":2,"3":4}'],
    ['cbor', 'c11a514b67b0', '2013-03-21T20:04:00.000Z'],
    ['cbor', 'd9d9f782f93e004101', '[1.5,"AQ=="]'],
    ['msgpack', '82a161ca3fc00000a162dc0002d0ffd90178', '{"a":1.5,"b":[-1,"x"]}'],
    ['cbor', 'a2', { rejected: expect.stringMatching(/^decode: the payload is not CBOR/) }],
    ['cbor', `${'81'.repeat(200)}01`, { rejected: expect.stringContaining('limits.nesting') }],
    ['msgpack', 'dcffff'.repeat(30_000), { rejected: 'decode: the payload is not MessagePack (it ends too soon)' }],
    ['gzip', '7b7d', { rejected: expect.stringMatching(/^decode: the payload is not gzip/) }],
  ])('%s case %#', (decode, hex, made) => {
    expect(bodyOf({ decode, body: '${payload}' }, Buffer.from(hex, 'hex'))).toEqual(made);
  });

  test('gzip is bounded by messageBytes, and is named as an encoding', () => {
    const result = bodyOf({ decode: 'gzip' }, gzipSync(Buffer.alloc(2000)), {}, { limits: { messageBytes: 1000 } });
    expect(result.rejected).toBe('decode: it unpacks to more than limits.messageBytes (1000)');
    const [{ body, properties }] = mapped({ rules: [{ topic: '#', encode: 'gzip' }] })({ a: 1 });
    expect([`${gunzipSync(body)}`, properties.contentType, properties.contentEncoding]).toEqual([
      '{"a":1}',
      'application/json',
      'gzip',
    ]);
  });

  describe('protobuf', () => {
    const files = {
      'kinds.proto': 'syntax = "proto3"; package acme; enum Phase { NONE = 0; THREE = 3; }',
      'meter.proto': `syntax = "proto3"; package acme; import "kinds.proto"; import "google/protobuf/timestamp.proto";
        message Reading { sint32 watts = 1; uint64 meter_id = 2; float volts = 3; Phase phase = 4; optional bool on = 5;
          repeated int64 history = 6; map<int64, string> names = 7; google.protobuf.Timestamp at = 8; }`,
    };
    const settings = { codecs: { meter: { protobuf: 'meter.proto', type: 'acme.Reading' } } };
    const roundTrip = (text) => bodyOf({ body: '${decode("meter", encode("meter", payload))}' }, text, files, settings);

    test('a zero that was not sent is read, and every kind of field survives', () => {
      expect(bodyOf({ decode: 'meter', body: '${payload}' }, Buffer.of(8, 3), files, settings)).toBe(
        '{"watts":-2,"meter_id":0,"volts":0,"phase":"NONE","history":[],"names":{}}',
      );
      const text =
        '{"watts":0,"meter_id":18446744073709551615,"volts":230.1,"phase":"THREE","on":false,"history":[-1800000000000000123],"names":{"-7":"a"},"at":"2026-03-01T12:00:00.123456789Z"}';
      expect(roundTrip(text)).toBe(text);
    });

    test('a file may define and use options, as nanopb does', () => {
      const withOptions = {
        'options.proto': `syntax = "proto2"; import "google/protobuf/descriptor.proto";
          message Sizes { optional int32 most = 1; } extend google.protobuf.FieldOptions { optional Sizes sizes = 1010; }`,
        'meter.proto': `syntax = "proto3"; package acme; import "options.proto";
          message Reading { string name = 1 [(sizes).most = 8]; }`,
      };
      const rule = { decode: 'meter', body: '${payload}' };
      expect(bodyOf(rule, Buffer.of(10, 1, 97), withOptions, settings)).toBe('{"name":"a"}');
    });

    test.each([
      [{ wats: 1 }, 'acme.Reading has no field "wats"'],
      [{ watts: 'high' }, 'acme.Reading.watts must be a number, not string'],
      [{ watts: 1.5 }, 'must be a whole number'],
      [{ meter_id: -1 }, 'does not fit an unsigned 64-bit integer'],
      [{ phase: 'TWO' }, 'has no value "TWO"'],
    ])('%j cannot be encoded', (payload, cause) => {
      expect(roundTrip(payload).rejected).toContain(cause);
    });
  });

  describe('scripts', () => {
    const scripted = (source, rule = { decode: 'probe', body: '${payload}' }) => {
      const apply = mapped(
        { codecs: { probe: { script: 'probe.js' } }, rules: [{ topic: '#', ...rule }] },
        { 'probe.js': source },
      );
      return (...bytes) => {
        const result = apply(Buffer.from(bytes));
        return result.rejected ?? result[0].body.toString();
      };
    };

    test.each([
      'var calls = 0; function decodeUplink(input) { return { data: { v: input.bytes[0] + calls++, p: input.fPort }, errors: [] }; } // end',
      '\ufeff"use strict";\r\nexports.decodeUplink = ({ bytes, fPort }) => { console.log(1); return { data: { v: bytes[0], p: fPort } }; };',
      'function Decoder(bytes, port) { decoded = { v: bytes[0], p: port }; return decoded; }',
      'var driver; (() => { driver = { decodeUplink: ({ bytes, fPort }) => ({ data: { v: bytes[0], p: fPort } }) }; })();',
      'function Decode(fPort, bytes) { return { v: bytes[0], p: fPort }; }',
    ])('each style of file works, and starts afresh: %#', (source) => {
      const run = scripted(source, { body: '${decode("probe", payloadBytes, {"fPort": 5})}' });
      expect([run(7), run(7)]).toEqual(['{"v":7,"p":5}', '{"v":7,"p":5}']);
    });

    test('a script may use Buffer', () => {
      const source = `function decodeUplink(input) { return { data: Buffer.from(input.bytes).readFloatBE(0) }; }
        function encodeDownlink(input) { return { bytes: Buffer.from(input.data.a, 'base64') }; }`;
      expect(scripted(source)(0x41, 0xac, 0, 0)).toBe('21.5');
      expect(scripted(source, { body: { a: 'QUI=' }, encode: 'probe' })()).toBe('AB');
    });

    test('encodeDownlink gives the bytes', () => {
      const source = 'function encodeDownlink(input) { return { bytes: [input.data.a, 66], fPort: 2 }; }';
      expect(scripted(source, { body: { a: 65 }, encode: 'probe' })()).toBe('AB');
    });

    test.each([
      ['return { errors: ["bad port", "bad length"] }', /^decode: probe.js: bad port; bad length$/],
      ['\n\nnull.x', /TypeError.* at probe.js:3:/],
      ['for (;;) try { for (;;); } catch (e) {}', /ruleSteps|ran for more than/],
      ['/(a+)+$/.test("a".repeat(60) + "!")', /ruleSteps|ran for more than/],
      ['var all = []; for (;;) all.push(new ArrayBuffer(1e6))', /out of memory/],
      ['(function f() { f(); })()', /stack/],
      ['return { data: (() => {}).constructor("return typeof process + typeof require")() }', /^undefinedundefined$/],
    ])('%s cannot harm the gateway or the next call', (code, outcome) => {
      const run = scripted(`function decodeUplink(input) { if (input.bytes[0]) return { data: "fine" }; ${code} }`);
      expect(run(0)).toMatch(outcome);
      expect(run(1)).toBe('fine');
    });

    test.each([
      ['function (', /SyntaxError/],
      ['var a = 1;', /neither decodeUplink nor encodeDownlink/],
      ['for (;;);', /ruleSteps|ran for more than/],
    ])('%s is refused when the file loads', (source, message) => {
      expect(() => scripted(source)).toThrow(message);
    });
  });
});

describe('tables', () => {
  const lookUp = (path, contents, key = 'id') =>
    bodyOf(
      { body: '${tables.t[payload.id].site} ${tables.t[payload.id].limit + 1}' },
      { id: '007' },
      { [path]: contents },
      { tables: { t: { path, key } } },
    );

  test.each([
    ['t.csv', 'id,site,limit\n7,Bergen,1\n007,"Tromsø, N",8\n'],
    ['t.csv', '\ufeffid;site;limit\r\n007;Tromsø, N;8\r\n;;\r\n\r\n'],
    ['t.csv', Buffer.from('sep=;\r\nsite;id;limit;\r\nTromsø, N;007;8;\r\n', 'latin1')],
    ['t.txt', Buffer.from('\ufeffid\tsite\tlimit\r\n007\tTromsø, N\t8\r\n', 'utf16le')],
    ['t.csv', 'id, site, limit\r007, "Tromsø, N", 8'],
    ['t.json', '\ufeff{"007":{"site":"Tromsø, N","limit":8}}'],
    ['t.json', '[{"id":"007","site":"Tromsø, N","limit":8}]'],
    ['t.yaml', '007: { site: "Tromsø, N", limit: 8 }'],
    ['t.yaml', '- { id: 007, site: "Tromsø, N", limit: 8 }'],
  ])('%s is read as it was saved: %#', (path, contents) => {
    expect(lookUp(path, contents)).toBe('Tromsø, N 9');
  });

  test.each([
    ['id,site\n1,a\n1,b', 'row 3 of t.csv repeats the key "1"'],
    ['ID,site\n1,a', 'has no column "id"'],
    ['id,site\n1,a,b', 'row 2 of t.csv has more cells'],
    ['id,site\n1.01E+14,a', 'a spreadsheet has rounded'],
    ['', 'is empty'],
  ])('%j is refused', (contents, message) => {
    expect(() => lookUp('t.csv', contents)).toThrow(message);
  });
});

describe('schema', () => {
  const files = {
    's.json': JSON.stringify({
      $schema: 'http://json-schema.org/draft-07/schema#',
      $id: 'https://acme.example/s.json',
      required: ['id'],
      additionalProperties: false,
      properties: { id: { type: 'integer' }, name: { pattern: '^(a+)+$' }, list: { items: { $ref: 'item.json' } } },
    }),
    'item.json': '{"properties":{"at":{"format":"date-time"}}}',
  };

  test.each([
    ['{"id":1800000000000000123}', '{"id":1800000000000000123}'],
    ['{}', { rejected: 'schema: payload.id is missing' }],
    ['{"id":"1"}', { rejected: 'schema: payload.id must be integer' }],
    ['{"id":1,"a b":1}', { rejected: 'schema: payload["a b"] is not allowed' }],
    ['{"id":1,"list":[{"at":"noon"}]}', { rejected: 'schema: payload.list[0].at must match format "date-time"' }],
    [`{"id":1,"name":"${'a'.repeat(60)}!"}`, { rejected: expect.stringContaining('payload.name must match') }],
    ['oops', { rejected: 'schema: the payload is not JSON' }],
  ])('%s gives %j', (payload, outcome) => {
    expect(bodyOf({ schema: 's.json' }, payload, files)).toEqual(outcome);
  });

  test('it may stand in the file, and checks what was decoded', () => {
    const rule = { decode: 'cbor', schema: { properties: { w: { maximum: 4 } } } };
    expect(bodyOf(rule, Buffer.from('a1617705', 'hex'))).toEqual({ rejected: 'schema: payload.w must be <= 4' });
  });
});

test.each([
  [{ decode: 'cbr' }, 'unknown codec "cbr"'],
  [{ body: '${decode("nope", payloadBytes)}' }, 'unknown codec "nope"'],
  [{ body: { a: ['${item}'] } }, 'item is known only after forEach'],
  [{ body: { a: { '${topic}': 1 } } }, 'a key is plain text'],
  [{ body: '${tables.t}' }, 'tables has no field "t"'],
  [{ forEach: 'payload.list' }, 'an expression is written as ${payload.list}'],
  [{ forEach: '${payload}', dedupe: { key: '${item}', within: '1m' } }, 'cannot read item or index'],
  [{ dedupe: { within: 10 } }, 'expected a duration'],
  [{ let: { topic: 1 } }, '"topic" is taken'],
  [{ schema: { type: 'objekt' } }, 'cannot use this JSON Schema'],
  [{ schema: 'absent.json' }, 'cannot read'],
])('%j is an error in the file', (rule, message) => {
  expect(() => configWith({ rules: [{ topic: '#', ...rule }] })).toThrow(message);
});
