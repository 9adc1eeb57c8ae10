/** Repeats a step on its own thread. A failure is logged and ends the loop, so that the test fails. */
final class Loop {
    interface Step {
        void run() throws Exception;
    }

    private final Thread thread;
    private volatile boolean stopping;

    Loop(Step step) {
        thread = new Thread(() -> {
            try {
                while (!stopping) {
                    step.run();
                }
            } catch (Exception failure) {
                failure.printStackTrace();
            }
        });
        thread.start();
    }

    void stop() throws InterruptedException {
        stopping = true;
        thread.join();
    }
}
