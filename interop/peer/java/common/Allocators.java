import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMachineRoomNearby;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByMachineRoom;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueConsistentHash;
import org.apache.rocketmq.common.message.MessageQueue;

/** Computes every member's share as a rebalance would. */
final class Allocators {
    static List<List<Wire.Queue>> shares(Wire.Allocation allocation) {
        List<MessageQueue> queues = allocation.queues.stream().map(Wire.Queue::toClient).sorted().toList();
        List<String> members = allocation.members.stream().sorted().toList();
        List<List<Wire.Queue>> shares = new ArrayList<>();
        for (String member : allocation.members) {
            shares.add(Wire.Queue.of(strategy(allocation).allocate("group", member, queues, members)));
        }
        return shares;
    }

    private static AllocateMessageQueueStrategy strategy(Wire.Allocation allocation) {
        return switch (allocation.strategy) {
            case "average" -> new AllocateMessageQueueAveragely();
            case "circle" -> new AllocateMessageQueueAveragelyByCircle();
            case "hash" -> new AllocateMessageQueueConsistentHash(allocation.points);
            case "nearby" -> new AllocateMachineRoomNearby(new AllocateMessageQueueAveragely(), new RoomBeforeAt());
            case "room" -> {
                AllocateMessageQueueByMachineRoom byRoom = new AllocateMessageQueueByMachineRoom();
                byRoom.setConsumeridcs(new HashSet<>(allocation.rooms));
                yield byRoom;
            }
            default -> throw new IllegalArgumentException("unknown strategy " + allocation.strategy);
        };
    }

    private static final class RoomBeforeAt implements AllocateMachineRoomNearby.MachineRoomResolver {
        @Override
        public String brokerDeployIn(MessageQueue queue) {
            return queue.getBrokerName().split("@")[0];
        }

        @Override
        public String consumerDeployIn(String member) {
            return member.split("@")[0];
        }
    }
}
