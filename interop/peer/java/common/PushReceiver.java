import java.nio.charset.StandardCharsets;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.MessageExt;

/** A push consumer: concurrent, ordered, broadcast or pop. */
final class PushReceiver implements AutoCloseable {
    private final Subscription subscription;
    private final DefaultMQPushConsumer consumer;
    private DefaultMQProducer replier;

    PushReceiver(Subscription subscription) throws Exception {
        this.subscription = subscription;
        Wire.ConsumerConfig config = subscription.config;
        if (config.reply) {
            replier = new DefaultMQProducer(config.namespaceOrNull(), config.group + "-replies", config.signer());
            config.configure(replier);
            replier.start();
        }
        consumer = new DefaultMQPushConsumer(
            config.namespaceOrNull(), config.group, config.signer(), subscription.allocator(), config.trace, null);
        config.configure(consumer);
        consumer.setConsumeFromWhere(subscription.start());
        consumer.setConsumeThreadMin(4);
        consumer.setConsumeThreadMax(4);
        consumer.setSuspendCurrentQueueTimeMillis(50);
        consumer.setAwaitTerminationMillisWhenShutdown(5000);
        if (config.maxRetries > 0) {
            consumer.setMaxReconsumeTimes(config.maxRetries);
        }
        if (config.broadcast) {
            Release.broadcast(consumer);
        }
        if (config.kind.equals("pop")) {
            Release.pop(consumer);
        }
        if (config.ordered) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) ->
                handle(messages.get(0)) ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) ->
                handle(messages.get(0)) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        }
        consumer.subscribe(config.topic, subscription.selector());
        try {
            consumer.start();
        } catch (Exception failure) {
            close(); // or its threads would run on
            throw failure;
        }
    }

    private boolean handle(MessageExt message) {
        if (replier != null) {
            byte[] body = ("re: " + new String(message.getBody(), StandardCharsets.UTF_8)).getBytes(StandardCharsets.UTF_8);
            try {
                replier.send(MessageUtil.createReplyMessage(message, body), Sender.TIMEOUT_MS);
            } catch (Exception failure) {
                throw new IllegalStateException("reply", failure);
            }
        }
        return subscription.deliver(message);
    }

    @Override
    public void close() {
        consumer.shutdown();
        if (replier != null) {
            replier.shutdown();
        }
    }
}
