import com.alibaba.fastjson2.JSON;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.function.BiFunction;
import java.util.function.IntConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/** Does the benchmark's jobs with Apache's Java client. The Go package load describes jobs and reports. */
public class Load {
    private static final int STALL_SECONDS = 20;

    public static final class Job {
        public String work, nameServer, topic, group;
        public int messages, first, size, callers;
        public long duration;
    }

    public static final class Report {
        public String event, error;
        public long messages, elapsed, p50, p99;

        Report(String event) {
            this.event = event;
        }
    }

    interface Sender extends AutoCloseable {
        void send(byte[] body) throws Exception;
    }

    final Job job;
    private final PrintStream output;
    private final Report result = new Report("closed");
    private volatile long began;

    Load(Job job, PrintStream output) {
        this.job = job;
        this.output = output;
    }

    public static void main(String[] args) throws Exception {
        serve(Load::new);
    }

    static void serve(BiFunction<Job, PrintStream, Load> newLoad) throws Exception {
        PrintStream output = System.out;
        System.setOut(System.err);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            newLoad.apply(JSON.parseObject(line, Job.class), output).run();
        }
        System.exit(0);
    }

    private void run() {
        try {
            if (job.work.equals("send")) {
                send();
            } else {
                consume();
            }
        } catch (Exception failure) {
            result.error = failure.toString();
            for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
                result.error += ": " + cause;
            }
        }
        report(result);
    }

    Sender startSender() throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer(job.group);
        producer.setNamesrvAddr(job.nameServer);
        producer.setSendMsgTimeout(10_000);
        producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        producer.start();
        return new Sender() {
            public void send(byte[] body) throws Exception {
                SendStatus status = producer.send(new Message(job.topic, body)).getSendStatus();
                if (status != SendStatus.SEND_OK) {
                    throw new IllegalStateException("send status " + status);
                }
            }

            public void close() {
                producer.shutdown();
            }
        };
    }

    private void send() throws Exception {
        try (Sender producer = startSender()) {
            sendOne(producer, randomBody(), 0);
            float[] latencies = new float[job.messages - 1];
            AtomicInteger taken = new AtomicInteger();
            CountDownLatch go = new CountDownLatch(1);
            List<FutureTask<Void>> callers = new ArrayList<>();
            for (int i = 0; i < job.callers; i++) {
                byte[] body = randomBody();
                callers.add(new FutureTask<>(() -> {
                    go.await();
                    sendMany(producer, body, taken, latencies);
                    return null;
                }));
                new Thread(callers.get(i)).start();
            }
            start();
            go.countDown();
            for (FutureTask<Void> caller : callers) {
                caller.get();
            }
            int sent = Math.min(taken.get(), latencies.length);
            finish(sent);
            Arrays.sort(latencies, 0, sent);
            result.p50 = (long) latencies[sent / 2];
            result.p99 = (long) latencies[(int) (sent * 99L / 100)];
        }
    }

    private void sendMany(Sender producer, byte[] body, AtomicInteger taken, float[] latencies) throws Exception {
        for (long before = System.nanoTime(); before - began < job.duration; ) {
            int n = taken.incrementAndGet();
            if (n > latencies.length) {
                return;
            }
            sendOne(producer, body, n);
            long after = System.nanoTime();
            latencies[n - 1] = after - before;
            before = after;
        }
    }

    private void sendOne(Sender producer, byte[] body, int n) throws Exception {
        ByteBuffer.wrap(body).putLong(job.first + n);
        producer.send(body);
    }

    private byte[] randomBody() {
        byte[] body = new byte[job.size];
        ThreadLocalRandom.current().nextBytes(body);
        return body;
    }

    /** The handler gets each message's number. */
    AutoCloseable startConsumer(IntConsumer handler) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(job.group);
        consumer.setNamesrvAddr(job.nameServer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setClientRebalance(!job.work.equals("pop"));
        // A new member's first pulls can overtake its heartbeat. By default it then waits for up to 30 s.
        consumer.setHeartbeatBrokerInterval(500);
        consumer.setPollNameServerInterval(500);
        consumer.getDefaultMQPushConsumerImpl().setPullTimeDelayMillsWhenException(20);
        consumer.subscribe(job.topic, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            handler.accept((int) ByteBuffer.wrap(messages.get(0).getBody()).getLong());
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        return consumer::shutdown;
    }

    private void consume() throws Exception {
        AtomicIntegerArray seen = new AtomicIntegerArray(job.messages);
        AtomicInteger count = new AtomicInteger();
        CountDownLatch complete = new CountDownLatch(1);
        IntConsumer handler = number -> {
            if (began == 0) {
                start();
            }
            if (seen.getAndSet(number, 1) == 0 && count.incrementAndGet() == job.messages) {
                finish(job.messages - 1);
                complete.countDown();
            }
        };
        try (AutoCloseable consumer = startConsumer(handler)) {
            for (int before = 0; !complete.await(STALL_SECONDS, TimeUnit.SECONDS); before = count.get()) {
                if (count.get() == before) {
                    throw new IllegalStateException("only " + before + " of " + job.messages + " messages arrived");
                }
            }
        }
    }

    private synchronized void start() {
        if (began == 0) {
            report(new Report("started"));
            began = System.nanoTime();
        }
    }

    private void finish(int messages) {
        result.elapsed = System.nanoTime() - began;
        result.messages = messages;
        report(new Report("finished"));
    }

    private void report(Report report) {
        output.println(JSON.toJSONString(report));
        output.flush();
    }
}
