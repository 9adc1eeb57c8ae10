import java.io.PrintStream;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.function.IntConsumer;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.producer.Producer;

/** Does the benchmark's jobs with Apache's gRPC client for Java. */
public final class GrpcLoad extends Load {
    private final ClientServiceProvider provider = ClientServiceProvider.loadService();

    private GrpcLoad(Job job, PrintStream output) {
        super(job, output);
    }

    public static void main(String[] args) throws Exception {
        serve(GrpcLoad::new);
    }

    private ClientConfiguration configuration() {
        return ClientConfiguration.newBuilder().setEndpoints(job.nameServer).enableSsl(false)
            .setRequestTimeout(Duration.ofSeconds(10)).build();
    }

    @Override
    Sender startSender() throws Exception {
        Producer producer = provider.newProducerBuilder().setClientConfiguration(configuration()).setTopics(job.topic).build();
        return new Sender() {
            public void send(byte[] body) throws Exception {
                producer.send(provider.newMessageBuilder().setTopic(job.topic).setBody(body).build());
            }

            public void close() throws Exception {
                producer.close();
            }
        };
    }

    @Override
    AutoCloseable startConsumer(IntConsumer handler) throws Exception {
        AutoCloseable consumer = provider.newPushConsumerBuilder().setClientConfiguration(configuration()).setConsumerGroup(job.group)
            .setSubscriptionExpressions(Map.of(job.topic, FilterExpression.SUB_ALL))
            .setMessageListener(message -> {
                handler.accept((int) message.getBody().getLong());
                return ConsumeResult.SUCCESS;
            }).build();
        // Closing waits up to 20 s for a parked receive, during which the consumer is idle.
        return () -> new Thread(new FutureTask<Void>(() -> {
            consumer.close();
            return null;
        })).start();
    }
}
