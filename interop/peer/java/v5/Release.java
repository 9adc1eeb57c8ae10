import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.tools.command.MQAdminStartup;
import org.apache.rocketmq.tools.command.SubCommand;

/** The calls that differ between releases, for 5.x. It extends mqadmin to see its commands. */
final class Release extends MQAdminStartup {
    static {
        initCommand();
    }

    static List<SubCommand> adminCommands() {
        return SUB_COMMANDS;
    }

    static void broadcast(DefaultMQPushConsumer consumer) {
        consumer.setMessageModel(MessageModel.BROADCASTING);
    }

    static void pop(DefaultMQPushConsumer consumer) {
        consumer.setClientRebalance(false);
    }

    static void deliverAt(Message message, long unixMillis) {
        message.setDeliverTimeMs(unixMillis);
    }

    static String recallHandle(SendResult result) {
        return result.getRecallHandle();
    }

    static void recall(DefaultMQProducer producer, String topic, String handle) throws Exception {
        producer.recallMessage(topic, handle);
    }
}
