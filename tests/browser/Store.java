import java.io.File;
import java.util.*;
import java.util.concurrent.*;

/** A service with something for every view: garbage of all ages, a leak, a deadlock, and markup in its names. */
public class Store {
    static final String MARKUP = "<img src=x onerror=alert(1)>\u4e16";
    static final Map<Integer, Session> SESSIONS = new ConcurrentHashMap<>();
    static final List<String> COPIES = new ArrayList<>();
    static volatile long total;

    record Session(byte[] basket) {}

    /** It uses a whole core while the file that its argument names exists. */
    public static void main(String[] args) throws Exception {
        System.setProperty("markup", MARKUP);
        for (int i = 0; i < 2000; i++) COPIES.add(new String(MARKUP.toCharArray()));
        for (int i = 0; i < 1500; i++) signIn();
        Object stock = new Object(), ledger = new Object();
        var bothHold = new Phaser(2);
        for (Thread thread : List.of(locker("checkout", stock, ledger, bothHold), locker(MARKUP, ledger, stock, bothHold))) {
            thread.start();
        }
        System.out.println(MARKUP + " ready");
        var recent = new long[2000][];
        var random = new Random(1);
        for (int round = 0; ; round++) {
            for (int order = 0; order < 20; order++) {
                long[] prices = price(random);
                if (order == 0) recent[random.nextInt(recent.length)] = prices;
            }
            if (round % 10 == 0) signIn();
            if (round % 50 == 0) System.out.println("served round " + round + " with " + SESSIONS.size() + " sessions");
            while (new File(args[0]).exists()) audit();
            Thread.sleep(10);
        }
    }

    /** Late baskets are empty, so that the heap holds out however long the test takes. */
    static void signIn() {
        SESSIONS.put(SESSIONS.size(), new Session(new byte[SESSIONS.size() < 5000 ? 10_000 : 0]));
    }

    static void audit() {
        for (Session session : SESSIONS.values()) total += Arrays.hashCode(session.basket());
    }

    static long[] price(Random random) {
        long[] prices = new long[500];
        for (int i = 0; i < 100; i++) total += prices[i] = random.nextInt(1000);
        return prices;
    }

    static Thread locker(String name, Object first, Object second, Phaser bothHold) {
        return new Thread(() -> {
            synchronized (first) {
                bothHold.arriveAndAwaitAdvance();
                synchronized (second) {
                    total++;
                }
            }
        }, name);
    }
}
