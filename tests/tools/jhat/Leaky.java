import java.net.*;
import java.util.*;
import java.util.concurrent.CountDownLatch;

/** Plants the leak that its argument names, prints "ready", and waits for the end of its input. */
public class Leaky {
    static final String HOSTILE = "<img src=x onerror=alert(1)>\"\u001b[2J\u4e16";
    static final Map<Integer, byte[]> SESSIONS = new HashMap<>();
    static final ThreadLocal<List<byte[]>> BUFFERS = ThreadLocal.withInitial(ArrayList::new);
    static final List<Object> LISTENERS = new ArrayList<>();
    static final List<String> COPIES = new ArrayList<>();
    static final CountDownLatch finalizing = new CountDownLatch(1);
    static java.lang.ref.SoftReference<byte[]> cache;

    public static class Plugin {
        static final byte[] TABLE = new byte[300_000];
    }

    static class Stuck {
        @Override
        protected void finalize() throws InterruptedException {
            finalizing.countDown();
            Thread.sleep(Long.MAX_VALUE);
        }
    }

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setName(HOSTILE);
        cache = new java.lang.ref.SoftReference<>(new byte[12_000_000]);
        for (int i = 0; i < 2000; i++) COPIES.add(new String(HOSTILE.toCharArray()));
        for (int i = 0; i < 8; i++) new Stuck();
        System.gc();
        finalizing.await();
        for (int i = 0; i < 30; i++) leak(args[0], i);
        System.out.println("ready");
        System.in.read();
        System.exit(0);
    }

    static void leak(String kind, int round) throws Exception {
        if (kind.equals("map")) {
            for (int i = 0; i < 30; i++) SESSIONS.put(round * 30 + i, new byte[10_000]);
        } else if (kind.equals("local")) {
            BUFFERS.get().add(new byte[300_000]);
        } else if (kind.equals("loader")) {
            URL[] path = {Leaky.class.getProtectionDomain().getCodeSource().getLocation()};
            LISTENERS.add(new URLClassLoader(path, null).loadClass("Leaky$Plugin").getConstructor().newInstance());
        }
    }
}
