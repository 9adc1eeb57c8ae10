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
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/** Does the benchmark's jobs with Apache's Java client. The Go package load describes jobs and reports. */
public final class Load {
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

    private final Job job;
    private final PrintStream output;
    private final Report result = new Report("closed");
    private volatile long began;

    private Load(Job job, PrintStream output) {
        this.job = job;
        this.output = output;
    }

    public static void main(String[] args) throws Exception {
        PrintStream output = System.out;
        System.setOut(System.err);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            new Load(JSON.parseObject(line, Job.class), output).run();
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
        }
        report(result);
    }

    private void send() throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer(job.group);
        producer.setNamesrvAddr(job.nameServer);
        producer.setSendMsgTimeout(10_000);
        producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        producer.start();
        try {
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
        } finally {
            producer.shutdown();
        }
    }

    private void sendMany(DefaultMQProducer producer, byte[] body, AtomicInteger taken, float[] latencies) throws Exception {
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

    private void sendOne(DefaultMQProducer producer, byte[] body, int n) throws Exception {
        ByteBuffer.wrap(body).putLong(job.first + n);
        SendStatus status = producer.send(new Message(job.topic, body)).getSendStatus();
        if (status != SendStatus.SEND_OK) {
            throw new IllegalStateException("send status " + status);
        }
    }

    private byte[] randomBody() {
        byte[] body = new byte[job.size];
        ThreadLocalRandom.current().nextBytes(body);
        return body;
    }

    private void consume() throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(job.group);
        consumer.setNamesrvAddr(job.nameServer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setClientRebalance(!job.work.equals("pop"));
        // A new member's first pulls can overtake its heartbeat. By default it then waits for up to 30 s.
        consumer.setHeartbeatBrokerInterval(500);
        consumer.setPollNameServerInterval(500);
        consumer.getDefaultMQPushConsumerImpl().setPullTimeDelayMillsWhenException(20);
        consumer.subscribe(job.topic, "*");

        AtomicIntegerArray seen = new AtomicIntegerArray(job.messages);
        AtomicInteger count = new AtomicInteger();
        CountDownLatch complete = new CountDownLatch(1);
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            if (began == 0) {
                start();
            }
            int number = (int) ByteBuffer.wrap(messages.get(0).getBody()).getLong();
            if (seen.getAndSet(number, 1) == 0 && count.incrementAndGet() == job.messages) {
                finish(job.messages - 1);
                complete.countDown();
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        try {
            consumer.start();
            for (int before = 0; !complete.await(STALL_SECONDS, TimeUnit.SECONDS); before = count.get()) {
                if (count.get() == before) {
                    throw new IllegalStateException("only " + before + " of " + job.messages + " messages arrived");
                }
            }
        } finally {
            consumer.shutdown();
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
