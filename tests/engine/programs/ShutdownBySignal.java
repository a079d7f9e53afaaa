import java.util.concurrent.*;
import sun.misc.*;

/** Signal handlers, and the shutdown hooks and exit status that SIGTERM brings. */
public class ShutdownBySignal {
    public static void main(String[] args) throws Exception {
        for (String name : new String[] {"HUP", "TERM", "USR1", "WINCH", "CHLD", "NOPE"}) {
            try {
                System.out.println(name + " " + new Signal(name).getNumber());
            } catch (IllegalArgumentException thrown) {
                System.out.println(thrown);
            }
        }
        for (String name : new String[] {"QUIT", "SEGV", "KILL"}) {
            try {
                Signal.handle(new Signal(name), signal -> { });
            } catch (IllegalArgumentException thrown) {
                System.out.println(thrown);
            }
        }
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        Signal signal = new Signal("WINCH");
        SignalHandler handler = raised -> seen.add(raised + " on " + Thread.currentThread().getName());
        System.out.println(Signal.handle(signal, handler) == SignalHandler.SIG_DFL);
        Signal.raise(signal);
        System.out.println(seen.take());
        System.out.println(Signal.handle(signal, SignalHandler.SIG_IGN) == handler);
        System.out.println(Signal.handle(signal, SignalHandler.SIG_DFL) == SignalHandler.SIG_IGN);

        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook ran")));
        Signal.raise(new Signal("TERM"));
        Thread.sleep(60_000);
        System.out.println("still here");
    }
}
