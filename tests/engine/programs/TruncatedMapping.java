import java.nio.*;
import java.nio.channels.FileChannel;
import java.nio.file.*;
import static java.nio.file.StandardOpenOption.*;

/** Touching a mapped file beyond its new end is an InternalError, not a crash. */
public class TruncatedMapping {
    static volatile int sink;

    static void attempt(String what, Runnable access) {
        try {
            access.run();
            // HotSpot delivers the error some time after the access.
            for (int round = 0; round < 1000; round++) Thread.sleep(1);
        } catch (InternalError | InterruptedException thrown) {
            System.out.println(what + ": " + thrown.getClass());
        }
    }

    static int sum(ByteBuffer buffer) {
        int sum = 0;
        for (int at = 0; at <= 4096; at += 4) sum += buffer.getInt(at);
        return sum;
    }

    public static void main(String[] args) throws Exception {
        try (FileChannel file = FileChannel.open(Files.createTempFile("mapping", null), READ, WRITE, DELETE_ON_CLOSE)) {
            MappedByteBuffer mapping = file.map(FileChannel.MapMode.READ_WRITE, 0, 1 << 16);
            mapping.putInt(0, 7);
            for (int round = 0; round < 100; round++) sink = sum(mapping);
            file.truncate(4096);
            attempt("hot loop", () -> sink = sum(mapping));
            attempt("read", () -> sink = mapping.getInt(8192));
            attempt("write", () -> mapping.putLong(8192, 1));
            attempt("copy", () -> mapping.get(0, new byte[1 << 16]));
            System.out.println(mapping.getInt(0));
        }
    }
}
