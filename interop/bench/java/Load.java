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
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.function.LongUnaryOperator;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Does the benchmark's jobs with Apache's Java client. The Go package load describes jobs and reports. */
public class Load {
    private static final int STALL_SECONDS = 20;
    /** How many asynchronous sends may be under way: as many as the SDK buffers. */
    private static final int ASYNC_BUFFER = 4096;

    public static final class Job {
        public String work, nameServer, topic, group;
        public boolean tuned, ordered, outliers;
        public int messages, first, size, callers, keys, rate;
        public long duration, handler;
    }

    public static final class Report {
        public String event, error;
        public long messages, elapsed, p50, p99, p999, inHandlers;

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
            if (job.keys > 0) {
                job.callers = job.keys;
                send();
                return;
            }
            switch (job.work) {
                case "send" -> send();
                case "send-async" -> sendAsync();
                case "latency" -> latency();
                default -> consume();
            }
        } catch (Exception failure) {
            result.error = failure.toString();
            for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
                result.error += ": " + cause;
            }
        } finally {
            report(result);
        }
    }

    private DefaultMQProducer startProducer() throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer(job.group);
        producer.setNamesrvAddr(job.nameServer);
        producer.setSendMsgTimeout(10_000);
        producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        if (job.tuned) {
            producer.setAutoBatch(true);
        }
        producer.start();
        return producer;
    }

    Sender startSender() throws Exception {
        DefaultMQProducer producer = startProducer();
        MessageQueueSelector byHash = new SelectMessageQueueByHash();
        return new Sender() {
            public void send(byte[] body) throws Exception {
                Message message = new Message(job.topic, body);
                // Each caller stands for one key.
                SendStatus status = (job.keys > 0 ? producer.send(message, byHash, Thread.currentThread().getId()) : producer.send(message)).getSendStatus();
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
            summarize(latencies, sent);
        }
    }

    private void summarize(float[] latencies, int count) {
        Arrays.sort(latencies, 0, count);
        result.p50 = (long) latencies[count / 2];
        result.p99 = (long) latencies[(int) (count * 99L / 100)];
        result.p999 = (long) latencies[(int) (count * 999L / 1000)];
    }

    private final class AsyncSender implements SendCallback, AutoCloseable {
        private final DefaultMQProducer producer = startProducer();
        private final Semaphore room = new Semaphore(ASYNC_BUFFER);
        private final byte[] body = randomBody();
        private volatile Throwable failure;

        AsyncSender() throws Exception {
        }

        void send(int n) throws Exception {
            room.acquire();
            producer.send(new Message(job.topic, ByteBuffer.wrap(body.clone()).putLong(job.first + n).array()), this);
        }

        void flush() throws Exception {
            room.acquire(ASYNC_BUFFER);
            room.release(ASYNC_BUFFER);
            if (failure != null) {
                throw new IllegalStateException(failure);
            }
        }

        public void onSuccess(SendResult sent) {
            room.release();
        }

        public void onException(Throwable cause) {
            failure = cause;
            room.release();
        }

        public void close() {
            producer.shutdown();
        }
    }

    private void sendAsync() throws Exception {
        try (AsyncSender sender = new AsyncSender()) {
            sender.send(0);
            sender.flush();
            start();
            int n = 1;
            for (; n < job.messages && System.nanoTime() - began < job.duration; n++) {
                sender.send(n);
            }
            sender.flush();
            finish(n - 1);
        }
    }

    private void latency() throws Exception {
        AtomicLongArray arrived = new AtomicLongArray(job.messages);
        Semaphore arrivals = new Semaphore(0);
        IntConsumer handler = number -> {
            if (arrived.compareAndSet(number, 0, System.nanoTime())) {
                arrivals.release();
            }
        };
        try (AsyncSender sender = new AsyncSender(); AutoCloseable consumer = startConsumer(handler)) {
            sender.send(0);
            await(arrivals, 1);
            Thread.sleep(1000); // for the consumer to begin on its other queues too
            start();
            LongUnaryOperator due = n -> began + n * 1_000_000_000L / job.rate;
            for (int n = 1; n < job.messages; n++) {
                for (long wait; (wait = due.applyAsLong(n) - System.nanoTime()) > 0; ) {
                    LockSupport.parkNanos(wait);
                }
                sender.send(n);
            }
            sender.flush();
            await(arrivals, job.messages - 1);
            finish(job.messages - 1);
            float[] latencies = new float[job.messages - 1];
            for (int n = 1; n < job.messages; n++) {
                latencies[n - 1] = arrived.get(n) - due.applyAsLong(n);
            }
            summarize(latencies, latencies.length);
        }
    }

    private static void await(Semaphore arrivals, int count) throws InterruptedException {
        if (!arrivals.tryAcquire(count, STALL_SECONDS, TimeUnit.SECONDS)) {
            throw new IllegalStateException("only " + arrivals.availablePermits() + " of " + count + " messages arrived");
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
        if (job.tuned) {
            consumer.setPullBatchSize(1024);
            consumer.setPullBatchSizeInBytes(4 << 20);
            consumer.setPullThresholdForQueue(10_000);
            consumer.setConsumeMessageBatchMaxSize(32);
        }
        Consumer<List<MessageExt>> handleAll = messages -> messages.forEach(m -> handler.accept((int) ByteBuffer.wrap(m.getBody()).getLong()));
        if (job.ordered) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                handleAll.accept(messages);
                return ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                handleAll.accept(messages);
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        consumer.start();
        return consumer::shutdown;
    }

    /** Consumes for the job's duration, with a handler that takes time. */
    private void work() throws Exception {
        AtomicInteger count = new AtomicInteger();
        AtomicLong busy = new AtomicLong();
        Semaphore calls = new Semaphore(0);
        IntConsumer handler = number -> {
            if (began == 0) {
                start();
                calls.release();
            }
            long from = System.nanoTime(), end = began + job.duration;
            if (from < end) {
                LockSupport.parkNanos(Math.min(job.handler * (job.outliers && number % 100 == 99 ? 100 : 1), end - from));
                busy.addAndGet(Math.min(System.nanoTime(), end) - from);
                count.incrementAndGet();
            }
        };
        try (AutoCloseable consumer = startConsumer(handler)) {
            await(calls, 1);
            TimeUnit.NANOSECONDS.sleep(job.duration + 20_000_000);
            finish(count.get());
            result.elapsed = job.duration;
            result.inHandlers = busy.get();
        }
    }

    private void consume() throws Exception {
        if (job.handler > 0) {
            work();
            return;
        }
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
