import java.util.List;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** What every kind of consumer needs: its settings in the client's terms, and a way to report. */
final class Subscription {
    final Wire.ConsumerConfig config;
    private final Consumer<Wire.Report> events;

    Subscription(Wire.ConsumerConfig config, Consumer<Wire.Report> events) {
        this.config = config;
        this.events = events;
    }

    MessageSelector selector() {
        if (!config.sql.isEmpty()) {
            return MessageSelector.bySql(config.sql);
        }
        return MessageSelector.byTag(config.tags.isEmpty() ? "*" : config.tags);
    }

    ConsumeFromWhere start() {
        return config.fromLast ? ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET : ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET;
    }

    /** Reports a message, and returns whether the listener should accept it. */
    boolean deliver(MessageExt message) {
        Wire.Report event = new Wire.Report();
        event.event = "delivered";
        event.delivery = Wire.Delivery.of(message);
        event.delivery.failed = message.getReconsumeTimes() < config.failures;
        events.accept(event);
        return !event.delivery.failed;
    }

    /** Returns the default strategy, with its results reported. */
    AllocateMessageQueueStrategy allocator() {
        return new AllocateMessageQueueAveragely() {
            @Override
            public List<MessageQueue> allocate(String group, String member, List<MessageQueue> queues, List<String> members) {
                List<MessageQueue> share = super.allocate(group, member, queues, members);
                if (!queues.get(0).getTopic().startsWith(MixAll.RETRY_GROUP_TOPIC_PREFIX)) {
                    Wire.Report event = new Wire.Report();
                    event.event = "assigned";
                    event.queues = Wire.Queue.of(share);
                    events.accept(event);
                }
                return share;
            }
        };
    }
}
