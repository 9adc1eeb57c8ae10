import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.apis.*;
import org.apache.rocketmq.client.apis.consumer.*;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.*;

/** Drives one of Apache's gRPC clients for Java, with its default, TLS. grpcpeer.go describes the commands. */
public final class GrpcDriver {
    static final class Command {
        long id, deliverAt, seconds;
        String op, client, endpoint, accessKey, secretKey, topic, group, filter, transaction, recallHandle;
        boolean sql;
        Message message;
    }

    static final class Message {
        String id, topic, body, tag, group;
        List<String> keys = List.of();
        Map<String, String> properties = Map.of();
        int attempt;
    }

    static final class Report {
        long id;
        String error, messageId, recallHandle;
        List<Message> messages = new ArrayList<>();
    }

    private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();

    private final Map<String, MessageView> received = new ConcurrentHashMap<>();
    private final List<Message> handled = new CopyOnWriteArrayList<>();
    private volatile AutoCloseable client;

    public static void main(String[] args) throws Exception {
        PrintStream output = System.out;
        System.setOut(System.err);
        Gson json = new Gson();
        Map<String, GrpcDriver> drivers = new ConcurrentHashMap<>();
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(line -> new Thread(() -> {
            Command command = json.fromJson(line, Command.class);
            Report report = new Report();
            report.id = command.id;
            try {
                drivers.computeIfAbsent(command.client, name -> new GrpcDriver()).run(command, report);
            } catch (Throwable failure) {
                report.error = failure + " " + failure.getCause();
            }
            output.println(json.toJson(report));
        }).start());
    }

    private void run(Command c, Report report) throws Exception {
        Duration invisible = Duration.ofSeconds(c.seconds);
        switch (c.op) {
            case "producer" -> client = PROVIDER.newProducerBuilder().setClientConfiguration(configuration(c)).setTopics(c.topic)
                .setTransactionChecker(view -> describe(view).body.equals("open") ? TransactionResolution.COMMIT : TransactionResolution.UNKNOWN).build();
            case "simple" -> client = PROVIDER.newSimpleConsumerBuilder().setClientConfiguration(configuration(c)).setConsumerGroup(c.group)
                .setSubscriptionExpressions(filters(c)).setAwaitDuration(Duration.ofSeconds(5)).build();
            case "push" -> client = PROVIDER.newPushConsumerBuilder().setClientConfiguration(configuration(c)).setConsumerGroup(c.group)
                .setSubscriptionExpressions(filters(c)).setMessageListener(view -> {
                    Message message = describe(view);
                    handled.add(message);
                    return message.body.equals("poison") ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
                }).build();
            case "send" -> send(c, report);
            case "recall" -> report.messageId = ((Producer) client).recallMessage(c.topic, c.recallHandle).getMessageId().toString();
            case "receive" -> {
                for (MessageView view : ((SimpleConsumer) client).receive(32, invisible)) {
                    received.put(view.getMessageId().toString(), view);
                    report.messages.add(describe(view));
                }
            }
            case "ack" -> ((SimpleConsumer) client).ack(received.get(c.message.id));
            case "change" -> ((SimpleConsumer) client).changeInvisibleDuration(received.get(c.message.id), invisible);
            case "handled" -> report.messages.addAll(handled);
            case "close" -> client.close();
            default -> throw new IllegalArgumentException(c.op);
        }
    }

    private static ClientConfiguration configuration(Command c) {
        ClientConfigurationBuilder builder = ClientConfiguration.newBuilder().setEndpoints(c.endpoint).setRequestTimeout(Duration.ofSeconds(15));
        if (!c.accessKey.isEmpty()) {
            builder.setCredentialProvider(new StaticSessionCredentialsProvider(c.accessKey, c.secretKey));
        }
        return builder.build();
    }

    private static Map<String, FilterExpression> filters(Command c) {
        return Map.of(c.topic, new FilterExpression(c.filter, c.sql ? FilterExpressionType.SQL92 : FilterExpressionType.TAG));
    }

    private void send(Command c, Report report) throws ClientException {
        Message from = c.message;
        MessageBuilder builder = PROVIDER.newMessageBuilder().setTopic(c.topic).setBody(from.body.getBytes(StandardCharsets.UTF_8))
            .setKeys(from.keys.toArray(String[]::new));
        from.properties.forEach(builder::addProperty);
        if (!from.tag.isEmpty()) {
            builder.setTag(from.tag);
        }
        if (!from.group.isEmpty()) {
            builder.setMessageGroup(from.group);
        }
        if (c.deliverAt != 0) {
            builder.setDeliveryTimestamp(c.deliverAt * 1000);
        }
        Producer producer = (Producer) client;
        Transaction transaction = producer.beginTransaction();
        SendReceipt receipt = c.transaction.isEmpty() ? producer.send(builder.build()) : producer.send(builder.build(), transaction);
        report.messageId = receipt.getMessageId().toString();
        report.recallHandle = receipt.getRecallHandle();
        if (c.transaction.equals("commit")) {
            transaction.commit();
        } else if (c.transaction.equals("rollback")) {
            transaction.rollback();
        }
    }

    private static Message describe(MessageView view) {
        Message message = new Message();
        message.id = view.getMessageId().toString();
        message.topic = view.getTopic();
        message.body = StandardCharsets.UTF_8.decode(view.getBody()).toString();
        message.tag = view.getTag().orElse("");
        message.group = view.getMessageGroup().orElse("");
        message.keys = new ArrayList<>(view.getKeys());
        message.properties = view.getProperties();
        message.attempt = view.getDeliveryAttempt();
        return message;
    }
}
