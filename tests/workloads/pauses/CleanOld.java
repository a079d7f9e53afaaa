/** Makes only garbage for a second, beside as many megabytes of old objects as its argument says. */
public class CleanOld {
    record Link(Link next, long first, long second) {}

    static Link old;
    static byte[] garbage;

    public static void main(String[] args) {
        for (long bytes = 0; bytes < Long.parseLong(args[0]) << 20; bytes += 32) old = new Link(old, bytes, bytes);
        System.gc();
        for (long end = System.nanoTime() + 1_000_000_000; System.nanoTime() < end; ) garbage = new byte[4000];
    }
}
