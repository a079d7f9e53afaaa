import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.concurrent.locks.LockSupport;

/** Stands in for the Tomcat workload's servlet. Each reply has a fresh total and the background's latest discount. */
public class Shop extends HttpServlet {
    private static volatile int latestDiscount = Pricing.discount(0);

    public Shop() {
        Thread repricer = new Thread(Shop::reprice, "repricer");
        repricer.setDaemon(true);
        repricer.start();
    }

    /** Never returns, so it sees a new discount only if its compiled frame is replaced. */
    private static void reprice() {
        for (int item = 0; ; item++) {
            latestDiscount = Pricing.discount(item);
            if (item % 500 == 0) {
                LockSupport.parkNanos(1_000_000);
            }
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        response.getWriter().print(Pricing.total(200) + " " + latestDiscount);
    }
}
