# yaml-language-server: $schema=causeway.schema.json
# ChirpStack 4 on this machine: set the server of its MQTT integration to tcp://127.0.0.1:1883, with JSON events.
# `values` is what the codec of the device's profile gave. docs/guides/lorawan.md runs a vendor's codec here instead.
dataDir: ../data/chirpstack

exchanges:
  lorawan: { type: topic }
  lorawan.commands: { type: topic }

queues:
  lorawan.uplinks:
    maxLength: 1000000
    bindings:
      - { exchange: lorawan, key: up.*.* }
  lorawan.events:
    maxLength: 100000
    bindings:
      - { exchange: lorawan, key: event.*.*.* }
  lorawan.alerts:
    maxPriority: 10
    bindings:
      - { exchange: lorawan, key: alert.*.* }
  lorawan.outgoing: # publish {"fPort":10,"data":"AQI="} to lorawan.commands with the key APPLICATION_ID.DEV_EUI
    bindings:
      - { exchange: lorawan.commands, key: "*.*" }

rules:
  - name: uplinks
    topic: application/+application/device/+eui/event/up
    dedupe: { key: "${payload.deduplicationId}", within: 10m }
    exchange: lorawan
    routingKey: up.${application}.${eui}
    messageId: ${payload.deduplicationId}
    persistent: true # ChirpStack publishes at QoS 0 unless told otherwise
    body:
      eui: ${eui}
      name: ${payload.deviceInfo.deviceName}
      time: ${payload.time}
      fPort: ${payload.?fPort.orValue(0)} # its JSON may leave out a zero
      fCnt: ${payload.?fCnt.orValue(0)}
      data: ${payload.data}
      values: ${payload.object}
      rssi: ${max(payload.rxInfo.map(gateway, gateway.rssi))}

  - name: events
    topic: application/+application/device/+eui/event/+event
    when: event != "up"
    exchange: lorawan
    routingKey: event.${event}.${application}.${eui}
    contentType: application/json

  - name: low-battery
    topic: application/+/device/+eui/event/status
    when: payload.batteryLevel < 15 && !payload.?externalPowerSource.orValue(false) && !payload.?batteryLevelUnavailable.orValue(false)
    exchange: lorawan
    routingKey: alert.battery.${eui}
    priority: 2

  - name: silent
    topic: application/+/device/+eui/event/up
    silence: { key: "${eui}", after: 25h }
    exchange: lorawan
    routingKey: alert.silent.${eui}
    priority: 5
    body: { eui: "${eui}", name: "${payload.deviceInfo.deviceName}", lastSeen: "${payload.time}" }

downlink:
  - name: commands
    queue: lorawan.outgoing
    topic: application/${words[0]}/device/${words[1]}/command/down
    body:
      devEui: ${words[1]}
      confirmed: ${payload.?confirmed.orValue(false)}
      fPort: ${payload.fPort}
      data: ${payload.data}
      object: ${payload.object}

tests:
  - topic: application/farm/device/a840410000000001/event/up
    payload:
      deduplicationId: 5d1f0c52-7a0e-4b57-9d55-0e6f1f6c2a10
      time: 2026-03-01T12:00:00.123456789+00:00
      deviceInfo: { deviceName: barn, devEui: a840410000000001 }
      fPort: 2
      data: CGY=
      object: { celsius: 21.5 }
      rxInfo: [{ rssi: -97 }, { rssi: -60 }]
    queues: [lorawan.uplinks]
    routingKey: up.farm.a840410000000001
    body:
      eui: a840410000000001
      name: barn
      time: 2026-03-01T12:00:00.123456789+00:00
      fPort: 2
      fCnt: 0
      data: CGY=
      values: { celsius: 21.5 }
      rssi: -60
  - topic: application/farm/device/a840410000000001/event/status
    payload: { margin: 10, batteryLevel: 8.3 }
    queues: [lorawan.events, lorawan.alerts]
  - name: a device on mains power reports a battery level of 0
    topic: application/farm/device/a840410000000001/event/status
    payload: { margin: 10, externalPowerSource: true, batteryLevel: 0 }
    queues: [lorawan.events]
  - topic: application/farm/device/a840410000000001/event/join
    payload: { devAddr: "00189440" }
    queues: [lorawan.events]
