import static org.mockito.Mockito.*;

import java.util.*;
import org.mockito.ArgumentCaptor;
import org.mockito.exceptions.base.MockitoAssertionError;

/** Byte Buddy generates the mocks' classes, and Objenesis makes their instances without running a constructor. */
public class MockitoCase {
    static class Store {
        Store() {
            throw new IllegalStateException("a mock runs no constructor");
        }

        long price(String item, int count) {
            return -1;
        }

        Map<String, List<Integer>> stock() {
            return null;
        }
    }

    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) {
        Store store = mock(Store.class, RETURNS_DEEP_STUBS);
        when(store.price(startsWith("tea"), anyInt())).thenAnswer(call -> 3L * call.<Integer>getArgument(1));
        when(store.price("gold", 1)).thenThrow(new ArithmeticException("priceless"));
        when(store.stock().get("tea").size()).thenReturn(12);
        long total = 0;
        for (int count = 0; count < 500; count++) {
            total += store.price("teapot", count);
        }
        System.out.println("answers: " + total + " " + store.stock().get("tea").size());
        try {
            store.price("gold", 1);
        } catch (ArithmeticException stubbed) {
            System.out.println("thrown: " + stubbed);
        }

        Comparator<String> order = mock(Comparator.class, CALLS_REAL_METHODS);
        doReturn(1).when(order).compare("a", "b");
        System.out.println("default method: " + order.reversed().compare("b", "a"));

        ArgumentCaptor<Integer> counts = ArgumentCaptor.forClass(Integer.class);
        verify(store, times(500)).price(eq("teapot"), counts.capture());
        System.out.println("captured: " + counts.getAllValues().hashCode());
        try {
            verify(store, never()).price("teapot", 7);
        } catch (MockitoAssertionError failure) {
            // The message names source lines, which come from stack traces.
            System.out.println(failure.getMessage());
        }
    }
}
