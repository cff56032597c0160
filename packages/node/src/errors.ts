/** The broker did not start, could not be reached, or refused a call. */
export class ClatteringError extends Error {
  override name = "ClatteringError";
  /** The HTTP status, if the broker answered. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

/** A wait has timed out. The message says what the broker saw. */
export class TimedOutError extends ClatteringError {
  override name = "TimedOutError";
}
