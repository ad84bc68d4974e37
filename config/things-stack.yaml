# yaml-language-server: $schema=causeway.schema.json
# The Things Stack has an MQTT server of its own, to which the gateway connects. Its console gives the three variables,
# under Integrations, MQTT. `values` is what the application's payload formatter gave.
dataDir: ../data/things-stack

bridges:
  things:
    url: mqtts://${env.TTS_HOST}:8883 # such as eu1.cloud.thethings.network
    username: ${env.TTS_USERNAME} # APPLICATION@TENANT
    password: ${env.TTS_API_KEY}
    subscribe: ["v3/${env.TTS_USERNAME}/devices/#"]
    qos: 0 # it has no other, so what it sends while the gateway is away is lost

exchanges:
  lorawan: { type: topic }
  lorawan.commands: { type: topic }

queues:
  lorawan.uplinks:
    maxLength: 1000000
    bindings:
      - { exchange: lorawan, key: up.* }
  lorawan.events:
    maxLength: 100000
    bindings:
      - { exchange: lorawan, key: event.*.# }
  lorawan.alerts:
    bindings:
      - { exchange: lorawan, key: alert.*.* }
  lorawan.outgoing: # publish {"fPort":10,"data":"AQI="} to lorawan.commands, with the device's id as the key
    bindings:
      - { exchange: lorawan.commands, key: "*" }

rules:
  - name: uplinks
    topic: v3/+/devices/+device/up
    let:
      uplink: ${payload.uplink_message}
    exchange: lorawan
    routingKey: up.${device}
    persistent: true
    body:
      eui: ${payload.end_device_ids.dev_eui.lowerAscii()}
      name: ${device}
      time: ${payload.received_at}
      fPort: ${uplink.?f_port.orValue(0)} # its JSON leaves out a zero
      fCnt: ${uplink.?f_cnt.orValue(0)}
      data: ${uplink.frm_payload}
      values: ${uplink.decoded_payload}
      rssi: ${max(uplink.rx_metadata.filter(gateway, has(gateway.rssi)).map(gateway, gateway.rssi))}

  - name: events # join, down/sent, down/ack, down/failed and the like
    topic: v3/+/devices/+device/#event
    when: event != "up"
    exchange: lorawan
    routingKey: event.${device}.${event}
    contentType: application/json

  - name: silent
    topic: v3/+/devices/+device/up
    silence: { key: "${device}", after: 25h }
    exchange: lorawan
    routingKey: alert.silent.${device}
    body: { name: "${device}", lastSeen: "${payload.received_at}" }

downlink:
  - name: commands
    queue: lorawan.outgoing
    to: things
    qos: 0
    topic: v3/${env.TTS_USERNAME}/devices/${words[0]}/down/push
    body:
      downlinks:
        - f_port: ${payload.fPort}
          frm_payload: ${payload.data}
          decoded_payload: ${payload.object}
          confirmed: ${payload.?confirmed.orValue(false)}
          priority: NORMAL

tests:
  - topic: v3/farm@ttn/devices/barn/up
    payload:
      end_device_ids: { device_id: barn, dev_eui: A840410000000001 }
      received_at: 2026-03-01T12:00:00.123456789Z
      uplink_message:
        f_port: 2
        frm_payload: CGY=
        decoded_payload: { celsius: 21.5 }
        rx_metadata: [{ rssi: -97 }, { rssi: -60 }]
    queues: [lorawan.uplinks]
    body:
      eui: a840410000000001
      name: barn
      time: 2026-03-01T12:00:00.123456789Z
      fPort: 2
      fCnt: 0
      data: CGY=
      values: { celsius: 21.5 }
      rssi: -60
  - topic: v3/farm@ttn/devices/barn/down/ack
    payload: { downlink_ack: { f_port: 10 } }
    queues: [lorawan.events]
    routingKey: event.barn.down.ack
