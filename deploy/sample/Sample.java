import java.util.ArrayDeque;
import java.util.Deque;

/** A service with something to look at: it takes orders for ever, and remembers the latest. */
public class Sample {
    private static final int REMEMBERED = 20_000;

    record Order(long number, byte[] details) { }

    private static final Deque<Order> recent = new ArrayDeque<>();

    public static void main(String[] args) {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("closing")));
        new Thread(Sample::takeOrders, "orders").start();
        System.out.println("open for orders on " + System.getProperty("java.vm.name"));
    }

    private static void takeOrders() {
        for (long number = 1; ; number++) {
            recent.addLast(new Order(number, new byte[200]));
            if (recent.size() > REMEMBERED) {
                recent.removeFirst();
            }
            if (number % 500 == 0) {
                try {
                    Thread.sleep(10);
                } catch (InterruptedException stopped) {
                    return;
                }
            }
        }
    }
}
