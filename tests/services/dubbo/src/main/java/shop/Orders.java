package shop;

/** The remote service. */
public interface Orders {
    String place();
}
