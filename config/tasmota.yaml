# yaml-language-server: $schema=causeway.schema.json
# Tasmota devices with the default FullTopic, %prefix%/%topic%/.
# To let them in from the network, switch on the last two blocks, and give each its Topic as its MQTT user name.
dataDir: ../data/tasmota

exchanges:
  tasmota: { type: topic }
  tasmota.commands: { type: topic }

queues:
  tasmota.telemetry:
    maxLength: 1000000
    bindings:
      - { exchange: tasmota, filter: tele/+/SENSOR }
      - { exchange: tasmota, filter: tele/+/STATE }
  tasmota.results:
    maxLength: 100000
    bindings:
      - { exchange: tasmota, filter: stat/+/+ }
      - { exchange: tasmota, filter: tele/+/RESULT } # events, such as an infrared code
  tasmota.alerts:
    maxPriority: 10
    bindings:
      - { exchange: tasmota, key: alert.*.* }
  tasmota.outgoing: # publish ON to tasmota.commands with the key plug-1.POWER
    messageTtl: 30s
    bindings:
      - { exchange: tasmota.commands, key: "*.*" }

rules:
  - name: telemetry
    topic: tele/+device/+
    exchange: tasmota
    headers:
      device: ${device}

  - name: results
    topic: stat/+device/+
    exchange: tasmota
    headers:
      device: ${device}

  - name: offline
    topic: tele/+device/LWT
    when: payloadText == "Offline" # plain text, not JSON
    exchange: tasmota
    routingKey: alert.offline.${device}
    priority: 5

  - name: overload
    topic: tele/+device/SENSOR
    when: max(payload.ENERGY.Power) > 3000 # several channels give a list
    exchange: tasmota
    routingKey: alert.overload.${device}
    priority: 9
    headers:
      watts: ${max(payload.ENERGY.Power)}

downlink:
  - name: commands
    queue: tasmota.outgoing
    topic: cmnd/${words[0]}/${words[1]}

tests:
  - topic: tele/plug-1/SENSOR
    payload: { ENERGY: { Power: 45 } }
    queues: [tasmota.telemetry]
  - topic: tele/plug-1/SENSOR
    payload: { ENERGY: { Power: 3400 } }
    queues: [tasmota.telemetry, tasmota.alerts]
    priority: 9
  - topic: tele/relay-2/SENSOR
    payload: { ENERGY: { Power: [12, 30] } }
    queues: [tasmota.telemetry]
  - topic: tele/relay-2/SENSOR
    payload: { ENERGY: { Power: [12, 3300] } }
    queues: [tasmota.telemetry, tasmota.alerts]
  - name: a sensor that has failed
    topic: tele/attic/SENSOR
    payload: '{"AM2301":{"Temperature":nan,"Humidity":null}}'
    queues: [tasmota.telemetry]
  - topic: tele/cellar/SENSOR
    payload: { DS18B20: { Temperature: 11.2 } }
    queues: [tasmota.telemetry]
  - topic: tele/plug-1/LWT
    payload: Offline
    queues: [tasmota.alerts]
    routingKey: alert.offline.plug-1
  - topic: stat/plug-1/POWER
    payload: "ON"
    queues: [tasmota.results]
  - topic: tele/hall/RESULT
    payload: { IrReceived: { Protocol: NEC, Bits: 32, Data: "0x00FF00FF" } }
    queues: [tasmota.results]

# listeners: [mqtt://0.0.0.0:1883, amqp://127.0.0.1:5672, http://127.0.0.1:9672]

# auth:
#   passwordFile: { path: devices.passwd, role: device } # from mosquitto_passwd
#   users:
#     backend: { password: "${env.BACKEND_PASSWORD}", role: backend }
#   roles:
#     device:
#       publish: ["+/${client.username}/#", "tasmota/discovery/#"]
#       subscribe: ["cmnd/${client.username}/#", "cmnd/${client.id}_fb/#", "cmnd/tasmotas/#"]
#     backend:
#       amqp: { configure: ".*", write: ".*", read: ".*" }
#       admin: true
