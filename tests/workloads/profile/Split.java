import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * Splits its processor time (argument "cpu") or its allocation ("alloc") 70 to 30 between two methods, under 50 frames.
 * It answers each line of input with the rounds done so far, and ends with its input.
 */
public class Split {
    static volatile long rounds;
    static volatile long result;
    static final Object[] kept = new Object[2];

    static long mix(long x) {
        x = (x ^ x >>> 29) * 0x9e3779b97f4a7c15L;
        x = (x ^ x >>> 31) * 0xbf58476d1ce4e5b9L;
        x = (x ^ x >>> 27) * 0x94d049bb133111ebL;
        return (x ^ x >>> 30) * 0xd6e8feb86659fd93L;
    }

    // Once inlined, neither of these holds a call or a loop, and so no safepoint.
    static long seventy(long x) {
        return mix(mix(mix(mix(mix(mix(mix(x)))))));
    }

    static long thirty(long x) {
        return mix(mix(mix(x)));
    }

    static void compute() {
        long x = result + 1;
        for (int i = 0; i < 1000; i++) {
            x = thirty(seventy(x));
        }
        result = x;
    }

    // With their headers, 280 and 120 bytes.
    static void seventy() {
        kept[0] = new byte[264];
    }

    static void thirty() {
        kept[1] = new long[13];
    }

    static void allocate() {
        for (int i = 0; i < 1000; i++) {
            seventy();
            thirty();
        }
    }

    static void descend(int depth, boolean allocates) {
        if (depth > 1) {
            descend(depth - 1, allocates);
        } else if (allocates) {
            allocate();
        } else {
            compute();
        }
    }

    public static void main(String[] args) throws Exception {
        boolean allocates = args[0].equals("alloc");
        Thread worker = new Thread(() -> {
            while (true) {
                descend(50, allocates);
                rounds++;
            }
        });
        worker.setDaemon(true);
        worker.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        while (input.readLine() != null) {
            System.out.println(rounds);
        }
    }
}
