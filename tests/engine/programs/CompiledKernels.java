import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Random;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** Vector loops, and the library's inner loops that the compiler replaces, at every length and overlap. */
public class CompiledKernels {
    static final Random RANDOM = new Random(1);

    static int ints(int[] target, int[] source, int from, int shift, int factor) {
        for (int i = from; i < target.length - shift; i++) target[i + shift] = Math.max(source[i] * factor, -source[i] >> 3) ^ 5;
        int sum = factor;
        for (int value : target) sum += value >>> shift;
        return sum;
    }

    static long longs(long[] values, long mask) {
        long sum = 0;
        for (int i = 0; i < values.length; i++) {
            values[i] = (values[i] << 3) - (values[i] & mask);
            sum += values[i];
        }
        return sum;
    }

    static void reals(double[] values, float[] singles, double scale) {
        for (int i = 1; i < values.length; i++) values[i] = Math.sqrt(Math.abs(values[i] * scale)) / -values[i];
        for (int i = 1; i < values.length; i++) values[i] += values[i - 1];
        for (int i = 0; i < singles.length; i++) singles[i] = singles[i] * 0.5f + 1;
    }

    static void narrow(byte[] bytes, byte[] key, char[] chars, int amount) {
        for (int i = 0; i < bytes.length; i++) bytes[i] = (byte) ((bytes[i] ^ key[i]) + amount);
        for (int i = 0; i < bytes.length; i++) key[i] >>= 1;
        Arrays.fill(chars, (char) amount);
        for (int i = 0; i < chars.length; i++) chars[i] *= 301;
    }

    static byte[] bytes(int length) {
        byte[] bytes = new byte[length];
        RANDOM.nextBytes(bytes);
        return bytes;
    }

    static long loops(int round) {
        int length = round % 150;
        int[] one = RANDOM.ints(length).toArray(), other = round % 3 == 0 ? one : RANDOM.ints(length).toArray();
        double[] doubles = RANDOM.doubles(length).toArray();
        float[] singles = new float[length];
        byte[] bytes = bytes(length), key = bytes(length), changed = bytes.clone();
        char[] chars = new char[length];
        if (length > 0) changed[round / 7 % length] += (byte) (round & 1);
        long sum = ints(one, other, round % 5, round % 4, round) + Arrays.mismatch(bytes, changed) + Arrays.compare(one, other);
        reals(doubles, singles, -round);
        narrow(bytes, key, chars, round);
        sum += longs(RANDOM.longs(length).toArray(), ~round);
        return sum + Arrays.deepHashCode(new Object[] {one, doubles, singles, bytes, key, chars});
    }

    static long numbers(int round) {
        BigInteger a = new BigInteger(1 + round % 900, RANDOM), b = new BigInteger(1 + round * 7 % 700, RANDOM);
        BigInteger modulus = round % 5 == 0 ? BigInteger.ONE.shiftLeft(64 + round % 4 * 64).subtract(BigInteger.ONE) : b.setBit(0);
        return a.multiply(b).hashCode() + a.pow(2).hashCode() + a.modPow(BigInteger.valueOf(round), modulus).hashCode();
    }

    static long boxes(int round) {
        Integer small = round & 63, same = round & 63;
        Long wide = round * 1_000_000L;
        Character letter = (char) round;
        Double real = round / 2.0;
        return (small == same ? 1 : 0) + small + wide + letter + real.longValue() + Integer.valueOf("12") + Math.round(Math.pow(round, 2) + 1e6 * Math.sin(round));
    }

    public static void main(String[] arguments) throws Exception {
        long[] sums = new long[6];
        MessageDigest[] digests = {MessageDigest.getInstance("SHA-1"), MessageDigest.getInstance("SHA-256"), MessageDigest.getInstance("SHA-512")};
        Checksum[] checksums = {new CRC32(), new CRC32C()};
        Cipher blocks = Cipher.getInstance("AES/ECB/PKCS5Padding"), stream = Cipher.getInstance("AES/GCM/NoPadding");
        for (int round = 0; round < 3000; round++) {
            byte[] data = bytes(round % 400);
            sums[0] = sums[0] * 31 + loops(round);
            sums[1] = sums[1] * 31 + numbers(round) + boxes(round);
            for (MessageDigest digest : digests) sums[2] = sums[2] * 31 + Arrays.hashCode(digest.digest(data));
            for (Checksum checksum : checksums) {
                checksum.update(data, data.length / 3, data.length / 2);
                sums[3] += checksum.getValue();
            }
            if (round % 4 != 0) continue;
            SecretKeySpec key = new SecretKeySpec(bytes(16 + round % 3 * 8), "AES");
            blocks.init(Cipher.ENCRYPT_MODE, key);
            byte[] secret = blocks.doFinal(data);
            blocks.init(Cipher.DECRYPT_MODE, key);
            sums[4] = sums[4] * 31 + Arrays.hashCode(secret) + Arrays.hashCode(blocks.doFinal(secret));
            stream.init(Cipher.ENCRYPT_MODE, key, new GCMParameterSpec(128, bytes(12)));
            sums[5] = sums[5] * 31 + Arrays.hashCode(stream.doFinal(bytes(round)));
        }
        System.out.println(Arrays.toString(sums));
    }
}
