import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;

/** A lite pull consumer that subscribes, polls in a loop and commits automatically. */
final class PollReceiver implements AutoCloseable {
    private final DefaultLitePullConsumer consumer;
    private final Loop loop;

    PollReceiver(Subscription subscription) throws Exception {
        Wire.ConsumerConfig config = subscription.config;
        consumer = new DefaultLitePullConsumer(config.namespaceOrNull(), config.group, config.signer());
        config.configure(consumer);
        consumer.setConsumeFromWhere(subscription.start());
        consumer.setAllocateMessageQueueStrategy(subscription.allocator());
        consumer.setAutoCommitIntervalMillis(1000);
        consumer.subscribe(config.topic, subscription.selector());
        consumer.start();
        loop = new Loop(() -> consumer.poll(100).forEach(subscription::deliver));
    }

    void seek(Wire.Queue queue, long offset) throws Exception {
        consumer.seek(queue.toClient(), offset);
    }

    @Override
    public void close() throws InterruptedException {
        loop.stop();
        consumer.shutdown();
    }
}
