import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.cli.Options;
import org.apache.commons.cli.PosixParser;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.remoting.netty.TlsSystemConfig;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.srvutil.ServerUtil;
import org.apache.rocketmq.tools.command.SubCommand;

/** Runs mqadmin's commands without its main method, which costs a JVM each and swallows exceptions. */
final class Admin {
    private static final ThreadLocal<OutputStream> CAPTURE = new ThreadLocal<>();

    /** Keeps what a command's thread prints for its report, and sends all other printing to the log. */
    static void captureOutput() {
        PrintStream log = System.err;
        PrintStream shared = new PrintStream(new OutputStream() {
            @Override
            public void write(int b) throws IOException {
                write(new byte[] {(byte) b}, 0, 1);
            }

            @Override
            public void write(byte[] bytes, int offset, int length) throws IOException {
                OutputStream capture = CAPTURE.get();
                (capture == null ? log : capture).write(bytes, offset, length);
            }
        }, true, StandardCharsets.UTF_8);
        System.setOut(shared);
        System.setErr(shared);
    }

    /** One at a time, because commands take the NameServer and TLS from global settings. */
    static synchronized void run(Wire.Connection connection, List<String> args, Wire.Report report) throws Exception {
        System.setProperty(RemotingCommand.REMOTING_VERSION_KEY, Integer.toString(MQVersion.CURRENT_VERSION));
        System.setProperty(MixAll.NAMESRV_ADDR_PROPERTY, connection.address());
        TlsSystemConfig.tlsEnable = connection.tls;
        System.setProperty(TlsSystemConfig.TLS_ENABLE, Boolean.toString(connection.tls));

        SubCommand command = find(args.get(0));
        List<String> flags = new ArrayList<>(args.subList(1, args.size()));
        flags.addAll(List.of("-n", connection.address()));
        Options options = command.buildCommandlineOptions(ServerUtil.buildCommandlineOptions(new Options()));
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        CAPTURE.set(output);
        try {
            command.execute(new PosixParser().parse(options, flags.toArray(String[]::new)), options, connection.signer());
        } finally {
            CAPTURE.remove();
            report.text = output.toString(StandardCharsets.UTF_8);
        }
    }

    /** Returns a new instance, since some commands keep a client that cannot be started twice. */
    private static SubCommand find(String name) throws ReflectiveOperationException {
        for (SubCommand command : Release.adminCommands()) {
            if (name.equalsIgnoreCase(command.commandName())) {
                return command.getClass().getConstructor().newInstance();
            }
        }
        throw new IllegalArgumentException("mqadmin has no command " + name);
    }
}
