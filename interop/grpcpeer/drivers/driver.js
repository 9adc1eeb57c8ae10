// Drives Apache's gRPC client for Node, with its default, plain text. grpcpeer.go describes the commands.
const readline = require('node:readline');
const rocketmq = require('rocketmq-client-nodejs');

// The package does not export these values of the protocol.
const UNKNOWN = 0, COMMIT = 1, TAG = 1, SQL = 2;

const describe = m => ({
  id: m.messageId, topic: m.topic, body: m.body.toString(), tag: m.tag, group: m.messageGroup,
  keys: m.keys, properties: Object.fromEntries(m.properties), attempt: m.deliveryAttempt,
});

const connection = c => ({
  endpoints: c.endpoint, namespace: '', requestTimeout: 15000,
  sessionCredentials: c.accessKey ? { accessKey: c.accessKey, accessSecret: c.secretKey } : undefined,
});

const consuming = c => ({
  ...connection(c), consumerGroup: c.group, subscriptions: new Map([[c.topic, new rocketmq.FilterExpression(c.filter, c.sql ? SQL : TAG)]]),
});

class Driver {
  received = new Map();
  consumed = [];

  async start(client) {
    this.client = client;
    await client.startup();
  }

  producer(c) {
    return this.start(new rocketmq.Producer({ ...connection(c), topic: c.topic, checker: { check: async m => m.body.toString() === 'open' ? COMMIT : UNKNOWN } }));
  }

  simple(c) {
    return this.start(new rocketmq.SimpleConsumer({ ...consuming(c), awaitDuration: 5000 }));
  }

  push(c) {
    const consume = m => {
      this.consumed.push(describe(m));
      return m.body.toString() === 'poison' ? rocketmq.ConsumeResult.FAILURE : rocketmq.ConsumeResult.SUCCESS;
    };
    return this.start(new rocketmq.PushConsumer({ ...consuming(c), messageListener: { consume } }));
  }

  async send(c) {
    const m = c.message, transaction = c.transaction ? this.client.beginTransaction() : undefined;
    const receipt = await this.client.send({
      topic: c.topic, body: Buffer.from(m.body), tag: m.tag || undefined, messageGroup: m.group || undefined, keys: m.keys,
      properties: new Map(Object.entries(m.properties ?? {})), deliveryTimestamp: c.deliverAt ? new Date(c.deliverAt * 1000) : undefined,
    }, transaction);
    if (c.transaction === 'commit' || c.transaction === 'rollback') {
      await transaction[c.transaction]();
    }
    return { messageId: receipt.messageId, recallHandle: receipt.recallHandle };
  }

  async recall(c) {
    return { messageId: (await this.client.recallMessage(c.topic, c.recallHandle)).messageId };
  }

  async receive(c) {
    const messages = await this.client.receive(32, c.seconds * 1000);
    messages.forEach(m => this.received.set(m.messageId, m));
    return { messages: messages.map(describe) };
  }

  async ack(c) {
    await this.client.ack(this.received.get(c.message.id));
  }

  async change(c) {
    await this.client.changeInvisibleDuration(this.received.get(c.message.id), c.seconds * 1000);
  }

  handled() {
    return { messages: this.consumed };
  }

  async close() {
    await this.client.shutdown();
  }
}

const drivers = {};
readline.createInterface({ input: process.stdin }).on('line', async line => {
  const command = JSON.parse(line);
  let report;
  try {
    report = await (drivers[command.client] ??= new Driver())[command.op](command);
  } catch (failure) {
    report = { error: String(failure) };
  }
  process.stdout.write(JSON.stringify({ id: command.id, ...report }) + '\n');
});
