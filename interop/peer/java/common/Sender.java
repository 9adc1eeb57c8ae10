import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A producer, plain or transactional. */
final class Sender implements AutoCloseable {
    static final int TIMEOUT_MS = 20_000;

    private final DefaultMQProducer producer;

    Sender(Wire.ProducerConfig config, Consumer<Wire.Report> events) throws Exception {
        producer = create(config, events);
        config.configure(producer);
        producer.setSendMsgTimeout(TIMEOUT_MS);
        producer.start();
    }

    /** The codec is a global setting here, because 4.9's setter changes a message's label and not its codec. */
    private static synchronized DefaultMQProducer create(Wire.ProducerConfig config, Consumer<Wire.Report> events) {
        System.setProperty(MixAll.MESSAGE_COMPRESS_TYPE, config.compression.isEmpty() ? "ZLIB" : config.compression);
        if (config.check.isEmpty()) {
            return new DefaultMQProducer(config.namespaceOrNull(), config.group, config.signer(), config.trace, null);
        }
        var transactional = new TransactionMQProducer(config.namespaceOrNull(), config.group, config.signer(), config.trace, null);
        transactional.setTransactionListener(new ScriptedTransactions(config.check, events));
        return transactional;
    }

    List<Wire.Receipt> send(Wire.Send send) throws Exception {
        if (send.mode.equals("batch")) {
            return List.of(receipt(producer.send(send.messages.stream().map(Wire.Message::toClient).toList())));
        }
        List<CompletableFuture<SendResult>> results = new ArrayList<>();
        for (Wire.Message each : send.messages) {
            Message message = each.toClient();
            switch (send.mode) {
                case "oneway" -> producer.sendOneway(message);
                case "async" -> results.add(sendAsync(message));
                default -> results.add(CompletableFuture.completedFuture(switch (send.mode) {
                    case "sync" -> producer.send(message);
                    case "byKey" -> producer.send(message, new SelectMessageQueueByHash(), each.keys.get(0));
                    case "toQueue" -> producer.send(message, send.queue.toClient());
                    case "transaction" -> producer.sendMessageInTransaction(message, send.local);
                    default -> throw new IllegalArgumentException("unknown send mode " + send.mode);
                }));
            }
        }
        return results.stream().map(result -> receipt(result.join())).toList();
    }

    String request(Wire.Message request) throws Exception {
        return new String(producer.request(request.toClient(), TIMEOUT_MS).getBody(), StandardCharsets.UTF_8);
    }

    void recall(String topic, String handle) throws Exception {
        Release.recall(producer, topic, handle);
    }

    @Override
    public void close() {
        producer.shutdown();
    }

    private CompletableFuture<SendResult> sendAsync(Message message) throws Exception {
        CompletableFuture<SendResult> result = new CompletableFuture<>();
        producer.send(message, new SendCallback() {
            @Override
            public void onSuccess(SendResult sent) {
                result.complete(sent);
            }

            @Override
            public void onException(Throwable failure) {
                result.completeExceptionally(failure);
            }
        });
        return result;
    }

    private static Wire.Receipt receipt(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException(result.getSendStatus().name());
        }
        Wire.Receipt receipt = new Wire.Receipt();
        receipt.id = result.getMsgId();
        receipt.offsetId = result.getOffsetMsgId();
        receipt.queue = Wire.Queue.of(result.getMessageQueue());
        receipt.offset = result.getQueueOffset();
        receipt.recallHandle = Release.recallHandle(result);
        return receipt;
    }

    private record ScriptedTransactions(String check, Consumer<Wire.Report> events) implements TransactionListener {
        @Override
        public LocalTransactionState executeLocalTransaction(Message message, Object local) {
            return state((String) local);
        }

        @Override
        public LocalTransactionState checkLocalTransaction(MessageExt message) {
            Wire.Report event = new Wire.Report();
            event.event = "delivered";
            event.delivery = Wire.Delivery.of(message);
            events.accept(event);
            return state(check);
        }

        private static LocalTransactionState state(String outcome) {
            return switch (outcome) {
                case "commit" -> LocalTransactionState.COMMIT_MESSAGE;
                case "rollback" -> LocalTransactionState.ROLLBACK_MESSAGE;
                default -> LocalTransactionState.UNKNOW;
            };
        }
    }
}
