# yaml-language-server: $schema=causeway.schema.json
# Sparkplug B: spBv1.0/GROUP/TYPE/NODE, then /DEVICE for a device. The Protobuf bodies pass through untouched.
# A node's births, data and deaths make sense only in order, so they share one queue with no priorities.
# To route single metrics by their names and values, see "Sparkplug B" in docs/reference/codecs.md.
dataDir: ../data/sparkplug

exchanges:
  sparkplug: { type: topic }
  sparkplug.commands: { type: topic }

queues:
  sparkplug.stream:
    singleActiveConsumer: true # a second consumer stands by, and the order holds
    bindings:
      - { exchange: sparkplug, key: "#" }
  sparkplug.lifecycle:
    maxLength: 100000
    bindings:
      - { exchange: sparkplug, key: "*.NBIRTH.*" }
      - { exchange: sparkplug, key: "*.NDEATH.*" }
      - { exchange: sparkplug, key: "*.DBIRTH.*.*" }
      - { exchange: sparkplug, key: "*.DDEATH.*.*" }
  sparkplug.outgoing: # publish to sparkplug.commands with a key such as plant.DCMD.edge-1.pump-7
    messageTtl: 10s
    bindings:
      - { exchange: sparkplug.commands, key: "*.NCMD.*" }
      - { exchange: sparkplug.commands, key: "*.DCMD.*.*" }

rules:
  - name: nodes
    topic: spBv1.0/+group/+type/+node
    exchange: sparkplug
    routingKey: ${group}.${type}.${node}
    contentType: application/x-protobuf
    headers:
      type: ${type}

  - name: devices
    topic: spBv1.0/+group/+type/+node/+device
    exchange: sparkplug
    routingKey: ${group}.${type}.${node}.${device}
    contentType: application/x-protobuf
    headers:
      type: ${type}

  - name: hosts
    topic: spBv1.0/STATE/+host
    exchange: sparkplug
    routingKey: STATE.${host}
    contentType: application/json

  - name: older-hosts # before Sparkplug 3.0, with ONLINE or OFFLINE as text
    topic: STATE/+host
    exchange: sparkplug
    routingKey: STATE.${host}

downlink:
  - name: commands
    queue: sparkplug.outgoing
    topic: spBv1.0/${topic}
    qos: 0 # as Sparkplug sends commands

tests:
  - topic: spBv1.0/plant/NBIRTH/edge-1
    queues: [sparkplug.stream, sparkplug.lifecycle]
  - topic: spBv1.0/plant/DDATA/10.0.0.7/pump-7
    queues: [sparkplug.stream]
    routingKey: plant.DDATA.10%2E0%2E0%2E7.pump-7
  - topic: spBv1.0/plant/DDEATH/edge-1/pump-7
    queues: [sparkplug.stream, sparkplug.lifecycle]
  - topic: spBv1.0/STATE/scada
    payload: { online: true, timestamp: 1700000000000 }
    queues: [sparkplug.stream]
  - topic: STATE/scada
    payload: ONLINE
    queues: [sparkplug.stream]
