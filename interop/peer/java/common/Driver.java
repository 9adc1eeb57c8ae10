import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Consumer;

/** Runs each command from standard input on a thread of its own, and reports on standard output. */
public final class Driver {
    private final PrintStream reports = System.out;
    private final Map<Long, AutoCloseable> clients = new ConcurrentHashMap<>();

    public static void main(String[] args) throws Exception {
        Driver driver = new Driver();
        Admin.captureOutput();
        ExecutorService threads = Executors.newCachedThreadPool();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            Wire.Command command = JSON.parseObject(line, Wire.Command.class);
            threads.execute(() -> driver.answer(command));
        }
        Runtime.getRuntime().halt(0);
    }

    private void answer(Wire.Command command) {
        Wire.Report report = new Wire.Report();
        report.id = command.id;
        try {
            run(command, report);
        } catch (Throwable failure) {
            report.error = failure.toString();
            for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
                report.error += "\ncaused by " + cause;
            }
        }
        write(report);
    }

    private void run(Wire.Command command, Wire.Report report) throws Exception {
        switch (command.op) {
            case "ping" -> { }
            case "mqadmin" -> Admin.run(command.connection, command.args, report);
            case "allocate" -> report.shares = Allocators.shares(command.allocation);
            case "producer" -> clients.put(command.id, new Sender(command.producer, eventsOf(command.id)));
            case "send" -> report.receipts = sender(command).send(command.send);
            case "request" -> report.text = sender(command).request(command.send.messages.get(0));
            case "recall" -> sender(command).recall(command.args.get(0), command.args.get(1));
            case "consumer" -> clients.put(command.id, consumer(new Subscription(command.consumer, eventsOf(command.id))));
            case "seek" -> ((PollReceiver) clients.get(command.client)).seek(command.queue, command.offset);
            case "close" -> {
                AutoCloseable client = clients.remove(command.client);
                if (client != null) {
                    client.close();
                }
            }
            default -> throw new IllegalArgumentException("unknown command " + command.op);
        }
    }

    private Sender sender(Wire.Command command) {
        return (Sender) clients.get(command.client);
    }

    private static AutoCloseable consumer(Subscription subscription) throws Exception {
        return switch (subscription.config.kind) {
            case "push", "pop" -> new PushReceiver(subscription);
            case "poll" -> new PollReceiver(subscription);
            case "manual" -> new ManualReceiver(subscription);
            default -> throw new IllegalArgumentException("unknown consumer kind " + subscription.config.kind);
        };
    }

    private Consumer<Wire.Report> eventsOf(long client) {
        return event -> {
            event.client = client;
            write(event);
        };
    }

    private void write(Wire.Report report) {
        reports.println(JSON.toJSONString(report, SerializerFeature.DisableCircularReferenceDetect));
    }
}
