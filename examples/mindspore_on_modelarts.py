"""A MindSpore job on one device, as ModelArts starts it, with its data and its checkpoints in OBS.

    python examples/mindspore_on_modelarts.py --data_url obs://bucket/data/images.zip --train_url obs://bucket/output

The data is images with a dataset.txt of labels, in a folder or in a zip, which is read in place. Run the job
again to resume from auto-save.ckpt.
"""

import argparse

import mindspore
from mindspore import nn
from resnet_mindspore import ResNet18

import feedline as fl
from feedline import transforms as T
from feedline.integrations.mindspore import KeepCheckpoints, Loader


class Losses(mindspore.train.Callback):
    def on_train_epoch_begin(self, run_context):
        self.epoch, self.values = run_context.original_args().cur_epoch_num, []

    def on_train_step_end(self, run_context):
        self.values.append(run_context.original_args().net_outputs.item())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_url", required=True)
    parser.add_argument("--train_url", required=True)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--image_size", type=int, default=224)
    parser.add_argument("--lr", type=float, default=0.001)
    args = parser.parse_args()

    def split_with(*augment):
        """The training and validation sets. They hold the same samples whatever the transforms."""
        image = fl.Image(None, [T.Resize((args.image_size,) * 2, "bicubic"), *augment, T.ToTensor()])
        data = fl.Dataset(args.data_url, {"image": image, "label": fl.Int("cls", dtype="int32")})
        return data.split([0.75, 0.25])

    augmented, _ = split_with(T.RandomHorizontalFlip(), T.RandomRotation(10))
    training = Loader(augmented, args.batch_size, shuffle=True, last_batch="drop")
    on_training, on_validation = (Loader(part, args.batch_size) for part in split_with())

    net = ResNet18(len(augmented.classes))
    optimiser = nn.Adam(net.trainable_params(), args.lr)
    model = mindspore.train.Model(net, nn.CrossEntropyLoss(), optimiser, metrics={"accuracy"})
    losses = Losses()

    def evaluate():
        trained, validated = (model.eval(loader)["accuracy"] for loader in (on_training, on_validation))
        loss = sum(losses.values) / len(losses.values)
        print(
            f"epoch {losses.epoch}: loss {loss:.4f}, accuracy {trained:.1%}, "
            f"validation accuracy {validated:.1%}"
        )
        return validated

    keeper = KeepCheckpoints(args.train_url, evaluate, every=10)
    if (done := keeper.resume(model, training)) < args.epochs:
        model.train(args.epochs, training, [losses, keeper], initial_epoch=done)


if __name__ == "__main__":
    main()
