// The gateways of a group talk through RabbitMQ. Their messages pass two embedded queues, as all others pass
// outboxes and inboxes, so that sending or taking one joins the commit that it is about.

export const GROUP_OUTBOX = 'causeway.group.out';
export const GROUP_INBOX = 'causeway.group.in';

/** The routing key for every gateway. That for one is its `gatewayId`. */
export const TO_ALL = '*';

/** The `type` of their messages, which no device can set. */
export const GROUP_MESSAGE = 'causeway.group.1';

/** Marks a message that carries a session. Any other may be dropped if its gateway has left. */
export const CARRIES_SESSION = 'causeway-carries-session';
