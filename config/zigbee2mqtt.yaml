# yaml-language-server: $schema=causeway.schema.json
# Zigbee2MQTT on this machine, with its default base topic: set its mqtt.server to mqtt://127.0.0.1:1883.
# A friendly name is one word of a routing key, even if it holds a /. In the key of a command, write . for its /.
dataDir: ../data/zigbee2mqtt

exchanges:
  zigbee: { type: topic }
  zigbee.commands: { type: topic }

queues:
  zigbee.states:
    maxLength: 1000000
    bindings:
      - { exchange: zigbee, key: state.* }
  zigbee.alerts:
    maxPriority: 10
    bindings:
      - { exchange: zigbee, key: alert.*.* }
  zigbee.events:
    maxLength: 100000
    bindings:
      - { exchange: zigbee, key: availability.* }
      - { exchange: zigbee, key: bridge.event }
  zigbee.outgoing: # publish {"state":"ON"} to zigbee.commands with the key lamp.set
    messageTtl: 30s
    bindings:
      - { exchange: zigbee.commands, key: "#" }

rules:
  - name: bridge
    topic: zigbee2mqtt/bridge/#rest
    exchange: zigbee
    routingKey: bridge.${rest}
    stop: true

  - name: availability
    topic: zigbee2mqtt/#path
    when: path.endsWith("/availability")
    exchange: zigbee
    routingKey: availability.${path.substring(0, path.lastIndexOf("/"))}
    stop: true

  # Other clients' commands share these topics, and so do single attributes, which are not JSON objects.
  - name: state
    topic: zigbee2mqtt/#path
    let: &device
      name: ${string(path)}
      isState: ${payloadText.startsWith("{") && !path.matches("/(set|get)(/|$)")}
    when: isState || payloadText == "" # an empty payload clears a retained state
    exchange: zigbee
    routingKey: state.${name}
    contentType: application/json

  - name: danger
    topic: zigbee2mqtt/#path
    let: *device
    when: isState && ["smoke", "gas", "carbon_monoxide", "water_leak"].exists(alarm, payload[alarm] == true)
    exchange: zigbee
    routingKey: alert.danger.${name}
    priority: 10

  - name: low-battery
    topic: zigbee2mqtt/#path
    let: *device
    when: isState && (payload.battery < 15 || payload.battery_low == true)
    exchange: zigbee
    routingKey: alert.battery.${name}
    priority: 2

downlink:
  - name: commands
    queue: zigbee.outgoing
    topic: zigbee2mqtt/${topic}

tests:
  - topic: zigbee2mqtt/kitchen sensor
    payload: { temperature: 21.5, battery: 87 }
    queues: [zigbee.states]
  - topic: zigbee2mqtt/cellar
    payload: { water_leak: true, battery: 100 }
    queues: [zigbee.states, zigbee.alerts]
    priority: 10
  - topic: zigbee2mqtt/door
    payload: { contact: true, battery: 9 }
    queues: [zigbee.states, zigbee.alerts]
    routingKey: alert.battery.door
  - name: a battery that has not reported yet
    topic: zigbee2mqtt/hall
    payload: { smoke: null, battery: null }
    queues: [zigbee.states]
  - topic: zigbee2mqtt/cellar/smoke alarm
    payload: { smoke: true, battery: "100.00" }
    queues: [zigbee.states, zigbee.alerts]
    routingKey: alert.danger.cellar/smoke alarm
  - name: a command is no state
    topic: zigbee2mqtt/cellar/smoke alarm/set
    payload: { smoke: true }
    queues: []
  - topic: zigbee2mqtt/cellar/smoke alarm/availability
    payload: { state: online }
    queues: [zigbee.events]
    routingKey: availability.cellar/smoke alarm
  - topic: zigbee2mqtt/door/availability
    payload: { state: offline }
    queues: [zigbee.events]
  - topic: zigbee2mqtt/bridge/event
    payload: { type: device_joined }
    queues: [zigbee.events]
