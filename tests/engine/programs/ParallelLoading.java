import java.util.List;
import java.util.Set;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import support.Assembler;

/** Threads that race to define, resolve and initialise the same classes all end up with one of each. */
public class ParallelLoading {
    static final int THREADS = 4;
    static final int DEPTH = 12;
    public static final AtomicInteger INITIALIZED = new AtomicInteger();
    static final byte[][] CHAIN = new byte[DEPTH][];

    /** Takes no lock at all, and so relies on the VM to refuse all but one definition. */
    static class Racing extends ClassLoader {
        static {
            registerAsParallelCapable();
        }

        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (!name.startsWith("Link")) {
                return super.loadClass(name, resolve);
            }
            byte[] bytes = CHAIN[Integer.parseInt(name.substring(4))];
            Thread.yield();
            try {
                return defineClass(name, bytes, 0, bytes.length);
            } catch (LinkageError duplicate) {
                Class<?> winner = findLoadedClass(name);
                if (winner == null) throw duplicate;
                return winner;
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < DEPTH; i++) {
            CHAIN[i] = Assembler.assemble("class Link" + i + " public" + (i == 0 ? "" : " extends=Link" + (i - 1)) + """

                method <clinit>()V static = getstatic ParallelLoading.INITIALIZED:Ljava/util/concurrent/atomic/AtomicInteger;;
                  invokevirtual java/util/concurrent/atomic/AtomicInteger.incrementAndGet()I; pop; return
                method run()Ljava/lang/Object; public static = iconst_1; anewarray Link0; areturn
                """);
        }
        ExecutorService pool = Executors.newFixedThreadPool(THREADS);
        int outcomes = 0;
        for (int round = 0; round < 30; round++) {
            Racing loader = new Racing();
            CyclicBarrier start = new CyclicBarrier(THREADS);
            Callable<Object> task = () -> {
                start.await();
                Class<?> last = Class.forName("Link" + (DEPTH - 1), true, loader);
                return List.of(last, last.arrayType(), last.getMethod("run").invoke(null).getClass());
            };
            Set<Object> distinct = new java.util.HashSet<>();
            for (Future<Object> result : pool.invokeAll(java.util.Collections.nCopies(THREADS, task))) {
                distinct.add(result.get());
            }
            outcomes += distinct.size();
            if (round % 10 == 0) System.gc();
        }
        pool.shutdown();
        System.out.println(outcomes + " outcomes, " + INITIALIZED + " initialisations");
    }
}
