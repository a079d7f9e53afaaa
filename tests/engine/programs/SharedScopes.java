// flags: --add-modules=jdk.incubator.foreign
import java.lang.reflect.InvocationTargetException;
import java.nio.ByteBuffer;

/** Closing a shared scope stops a thread that is reading its memory, before that is unmapped. */
public class SharedScopes {
    static final int BYTES = 64 << 20;
    static volatile long sink;

    static long sum(ByteBuffer buffer, int bytes) {
        long sum = 0;
        for (int at = 0; at < bytes; at++) sum += buffer.get(at);
        return sum;
    }

    public static void main(String[] args) throws Exception {
        // By reflection, since javac sees an incubating module only when told to.
        Class<?> scopes = Class.forName("jdk.incubator.foreign.ResourceScope");
        Class<?> segments = Class.forName("jdk.incubator.foreign.MemorySegment");
        Object scope = scopes.getMethod("newSharedScope").invoke(null);
        Object segment = segments.getMethod("allocateNative", long.class, scopes).invoke(null, BYTES, scope);
        ByteBuffer buffer = (ByteBuffer) segments.getMethod("asByteBuffer").invoke(segment);
        for (int round = 0; round < 2000; round++) sink = sum(buffer, 100);
        Thread reader = new Thread(() -> {
            try {
                while (true) sink = sum(buffer, BYTES);
            } catch (IllegalStateException closed) {
                System.out.println("the reader was stopped");
            }
        });
        reader.start();
        Thread.sleep(150);
        while ((Boolean) scopes.getMethod("isAlive").invoke(scope)) {
            try {
                scopes.getMethod("close").invoke(scope);
            } catch (InvocationTargetException inMidAccess) {
                Thread.yield();
            }
        }
        reader.join();
    }
}
