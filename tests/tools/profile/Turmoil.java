import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.function.IntSupplier;

/** Does at once all that makes a stack hard to read. It answers each line of input with the rounds done so far. */
public class Turmoil {
    static volatile long rounds;
    public static volatile Object garbage;

    public static class Brief implements IntSupplier {
        public int getAsInt() {
            int sum = 0;
            for (int i = 0; i < 100_000; i++) {
                sum = sum * 31 + (garbage = new int[i & 7]).hashCode();
            }
            return sum;
        }
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static int overflow(int depth) {
        garbage = new int[1];
        return overflow(depth + 1) + 1;
    }

    static void unload() throws Exception {
        byte[] bytes = new byte[10_000];
        bytes = java.util.Arrays.copyOf(bytes, Turmoil.class.getResourceAsStream("Turmoil$Brief.class").read(bytes));
        ((IntSupplier) new Loader().define(bytes).getConstructor().newInstance()).getAsInt();
    }

    static void round() {
        try {
            unload();
            overflow(0);
        } catch (StackOverflowError expected) {
            System.gc();
        } catch (Exception unexpected) {
            unexpected.printStackTrace();
            System.exit(1);
        }
    }

    public static void main(String[] args) throws Exception {
        new Thread(() -> {
            try {
                BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
                while (input.readLine() != null) {
                    System.out.println(rounds);
                }
            } catch (java.io.IOException ignored) {
                // The test has gone.
            }
            System.exit(0);
        }).start();
        for (; ; rounds++) {
            Thread[] threads = {new Thread(Turmoil::round), new Thread(Turmoil::round)};
            for (Thread thread : threads) {
                thread.start();
            }
            for (Thread thread : threads) {
                thread.join();
            }
        }
    }
}
