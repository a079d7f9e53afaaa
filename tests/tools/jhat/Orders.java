import java.util.*;

/** Fills the heap with about as many objects as its argument says, and holds them until its input ends. */
public class Orders {
    static final int OBJECTS_PER_ORDER = 10;
    static final Map<Long, Order> ORDERS = new HashMap<>();

    record Line(int quantity, long cents) {}

    /** `related` is a random earlier order, so that the heap is not a tree. */
    record Order(String customer, List<Line> lines, Order related) {}

    public static void main(String[] args) throws Exception {
        var random = new Random(1);
        for (long id = 0; id < Long.parseLong(args[0]) / OBJECTS_PER_ORDER; id++) {
            var lines = new ArrayList<Line>();
            for (int i = 0; i < 3; i++) lines.add(new Line(i, random.nextInt(10_000)));
            Order related = ORDERS.get(random.nextLong(id + 1));
            ORDERS.put(id, new Order("customer " + random.nextLong(id + 1), lines, related));
        }
        System.out.println("ready");
        System.in.read();
    }
}
