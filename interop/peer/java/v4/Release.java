import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.tools.command.MQAdminStartup;
import org.apache.rocketmq.tools.command.SubCommand;

/** The calls that differ between releases, for 4.9. It extends mqadmin to see its commands. */
final class Release extends MQAdminStartup {
    static {
        initCommand();
    }

    static List<SubCommand> adminCommands() {
        return subCommandList;
    }

    static void broadcast(DefaultMQPushConsumer consumer) {
        consumer.setMessageModel(MessageModel.BROADCASTING);
    }

    static void pop(DefaultMQPushConsumer consumer) {
        throw new UnsupportedOperationException("4.9 cannot pop");
    }

    static void deliverAt(Message message, long unixMillis) {
        throw new UnsupportedOperationException("4.9 has no timers");
    }

    static String recallHandle(SendResult result) {
        return null;
    }

    static void recall(DefaultMQProducer producer, String topic, String handle) {
        throw new UnsupportedOperationException("4.9 has no recall");
    }
}
