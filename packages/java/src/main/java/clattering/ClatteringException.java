package clattering;

/** A broker could not start, or refused a call. The message is the broker's own. */
public final class ClatteringException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final int status;

  ClatteringException(String message) {
    this(message, 0);
  }

  ClatteringException(String message, int status) {
    super(message);
    this.status = status;
  }

  ClatteringException(String message, Exception cause) {
    super(message + ": " + cause, cause);
    this.status = 0;
  }

  /** Returns the HTTP status of the refusal, such as 504 for a timeout, or 0 if there was no reply. */
  public int status() {
    return status;
  }
}
