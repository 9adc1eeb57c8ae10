import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;

/** The JSON lines, documented in commands.go. Both sides match field names without regard to case. */
public final class Wire {
    public static class Command {
        public long id, client, offset;
        public String op;
        public Connection connection;
        public List<String> args;
        public ProducerConfig producer;
        public ConsumerConfig consumer;
        public Send send;
        public Allocation allocation;
        public Queue queue;
    }

    public static class Report {
        public long id, client;
        public String error, event, text;
        public List<Receipt> receipts;
        public Delivery delivery;
        public List<Queue> queues;
        public List<List<Queue>> shares;
    }

    public static class Connection {
        public String nameServer, namespace, accessKey, secretKey;
        public boolean tls;

        String address() {
            if (nameServer.isEmpty()) {
                throw new IllegalArgumentException("no NameServer address");
            }
            return nameServer;
        }

        String namespaceOrNull() {
            return namespace.isEmpty() ? null : namespace;
        }

        RPCHook signer() {
            return accessKey.isEmpty() ? null : new AclClientRPCHook(new SessionCredentials(accessKey, secretKey));
        }

        void configure(ClientConfig client) {
            client.setNamesrvAddr(address());
            client.setUseTLS(tls);
            // Clients with one instance name would share their connections, across clusters too.
            client.setInstanceName(UUID.randomUUID().toString());
            // At the default of 30 s, a pull that overtakes its heartbeat stalls for that long.
            client.setHeartbeatBrokerInterval(500);
            client.setPollNameServerInterval(1000);
            client.setPersistConsumerOffsetInterval(500);
            client.setPullTimeDelayMillsWhenException(200);
        }
    }

    public static class ProducerConfig extends Connection {
        public String group, compression, check;
        public boolean trace;
    }

    public static class ConsumerConfig extends Connection {
        public String kind, group, topic, tags, sql;
        public boolean ordered, broadcast, fromLast, trace, reply;
        public int failures, maxRetries;
    }

    public static class Queue {
        public String topic, broker;
        public int id;

        static Queue of(MessageQueue from) {
            Queue queue = new Queue();
            queue.topic = from.getTopic();
            queue.broker = from.getBrokerName();
            queue.id = from.getQueueId();
            return queue;
        }

        static List<Queue> of(List<MessageQueue> from) {
            List<Queue> queues = new ArrayList<>();
            from.forEach(queue -> queues.add(of(queue)));
            return queues;
        }

        MessageQueue toClient() {
            return new MessageQueue(topic, broker, id);
        }
    }

    public static class Message {
        public String topic, tag;
        public List<String> keys;
        public Map<String, String> properties;
        public byte[] body;
        public int delayLevel;
        public long deliverAt;

        org.apache.rocketmq.common.message.Message toClient() {
            var message = new org.apache.rocketmq.common.message.Message(topic, tag, body);
            if (keys != null) {
                message.setKeys(keys);
            }
            if (properties != null) {
                properties.forEach((name, value) -> MessageAccessor.putProperty(message, name, value));
            }
            if (delayLevel > 0) {
                message.setDelayTimeLevel(delayLevel);
            }
            if (deliverAt > 0) {
                Release.deliverAt(message, deliverAt);
            }
            return message;
        }
    }

    public static class Delivery extends Message {
        public String id;
        public Queue queue;
        public long offset;
        public int retries;
        public boolean failed;

        static Delivery of(MessageExt message) {
            Delivery delivery = new Delivery();
            delivery.topic = message.getTopic();
            delivery.tag = message.getTags();
            delivery.keys = message.getKeys() == null ? null : Arrays.asList(message.getKeys().split(" "));
            delivery.properties = new HashMap<>(message.getProperties());
            delivery.body = message.getBody();
            delivery.id = message.getMsgId();
            delivery.queue = Queue.of(new MessageQueue(message.getTopic(), message.getBrokerName(), message.getQueueId()));
            delivery.offset = message.getQueueOffset();
            delivery.retries = message.getReconsumeTimes();
            return delivery;
        }
    }

    public static class Receipt {
        public String id, offsetId, recallHandle;
        public Queue queue;
        public long offset;
    }

    public static class Send {
        public String mode, local;
        public List<Message> messages;
        public Queue queue;
    }

    public static class Allocation {
        public String strategy;
        public int points;
        public List<String> rooms, members;
        public List<Queue> queues;
    }
}
