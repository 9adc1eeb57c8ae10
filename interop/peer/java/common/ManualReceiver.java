import java.util.HashMap;
import java.util.Map;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.message.MessageQueue;

/** The old pull consumer: reads every queue by hand, from offset 0, and commits what it has read. */
final class ManualReceiver implements AutoCloseable {
    private final DefaultMQPullConsumer consumer;
    private final Loop loop;

    ManualReceiver(Subscription subscription) throws Exception {
        Wire.ConsumerConfig config = subscription.config;
        consumer = new DefaultMQPullConsumer(config.namespaceOrNull(), config.group, config.signer());
        config.configure(consumer);
        consumer.start();
        Map<MessageQueue, Long> offsets = new HashMap<>();
        consumer.fetchSubscribeMessageQueues(config.topic).forEach(queue -> offsets.put(queue, 0L));
        loop = new Loop(() -> {
            for (Map.Entry<MessageQueue, Long> next : offsets.entrySet()) {
                PullResult result = consumer.pull(next.getKey(), subscription.selector(), next.getValue(), 32);
                if (result.getPullStatus() == PullStatus.FOUND) {
                    result.getMsgFoundList().forEach(subscription::deliver);
                }
                next.setValue(result.getNextBeginOffset());
                consumer.getOffsetStore().updateConsumeOffsetToBroker(next.getKey(), next.getValue(), false);
            }
            Thread.sleep(100);
        });
    }

    @Override
    public void close() throws InterruptedException {
        loop.stop();
        consumer.shutdown();
    }
}
