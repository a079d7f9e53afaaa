/** Common logarithms, which the C library often rounds the wrong way, and their special cases. */
public class Logarithms {
    public static void main(String[] args) {
        for (double x : new double[] {Math.PI, 2, 3, 5, 7, 0.1, 0.5, 1e-5, 1, 0, -0.0, -1, Double.MIN_VALUE, 1 / 0.0, 0 / 0.0}) {
            System.out.println(Math.log10(x));
        }
        for (int n = 0; n < 23; n++) System.out.print(Math.log10(Math.pow(10, n)) + " ");
    }
}
