import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Arrays;

/** Runs the main class named by the first argument, on loopback only and no longer than its parent. */
public final class Launcher {
    public static void main(String[] args) throws Exception {
        makeWildcardMeanLoopback();
        if (args[0].endsWith(".ProxyStartup")) {
            makeDefaultBindAddressLoopback();
        }
        ProcessHandle.current().parent()
            .ifPresent(parent -> parent.onExit().thenRun(() -> Runtime.getRuntime().halt(1)));
        Class.forName(args[0]).getMethod("main", String[].class)
            .invoke(null, (Object) Arrays.copyOfRange(args, 1, args.length));
    }

    /** RocketMQ has no setting for the address of some listeners (4.9: of any), so they bind the wildcard. */
    private static void makeWildcardMeanLoopback() throws Exception {
        Field implField = InetAddress.class.getDeclaredField("impl");
        implField.setAccessible(true);
        Object impl = implField.get(null);
        Field wildcard = impl.getClass().getDeclaredField("anyLocalAddress");
        wildcard.setAccessible(true);
        wildcard.set(impl, InetAddress.getByName("127.0.0.1"));
        if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
            throw new IllegalStateException("cannot keep listeners on loopback with this JDK; use JDK 17");
        }
    }

    /** The proxy's remoting port binds the constant "0.0.0.0" and has no setting for it, so the constant is changed. */
    private static void makeDefaultBindAddressLoopback() throws Exception {
        Class<?> config = Class.forName("org.apache.rocketmq.remoting.netty.NettyServerConfig");
        Object constant = config.getMethod("getBindAddress").invoke(config.getConstructor().newInstance());
        Field bytes = String.class.getDeclaredField("value");
        bytes.setAccessible(true);
        bytes.set(constant, bytes.get("127.0.0.1"));
    }
}
