/** Has the slow method. */
public class Pricing {
    static int total(int items) {
        int total = 0;
        for (int item = 0; item < items; item++) {
            total += listPrice(item) - discount(item);
        }
        return total;
    }

    static int listPrice(int item) {
        return 100;
    }

    static int discount(int item) {
        long state = item + 1;
        for (int round = 0; round < 5000; round++) {
            state ^= state << 13;
            state ^= state >>> 7;
        }
        return state == 0 ? 0 : 10;
    }
}
