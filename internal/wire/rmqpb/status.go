package rmqpb

// TopicAwaitsSend is the message of the status OK with which the bundled gateway gives the route of a topic that its first
// send will create. Apache's clients cannot start without a route. This SDK's consumers report the topic as missing.
const TopicAwaitsSend = "the topic does not exist yet, and its first send creates it"
