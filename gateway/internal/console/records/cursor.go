package records

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/ledger"
)

// BandWidth is how many partitions are read together. A cursor has an offset for each of them, and must fit into a link.
const BandWidth = 256

// ErrBadLink means that a cursor or a selection is damaged, or was made for another query, or for an earlier topic of the same name.
var ErrBadLink = errors.New("the link is damaged, or is for another search or a topic that was deleted")

// A cursor divides a topic's records in two. A query reads its partitions in bands, one band after another. So the cursor needs
// offsets only for the band that it is in, and every other band is wholly on one side of it.
type cursor struct {
	partitions int // How many the topic had when the query began. The bands depend on it.
	band       int
	offsets    []ledger.Offset
}

// bands returns the indexes of the query's partitions, in bands, in the order in which its first page reads them.
func (q Query) bands(partitions int) (bands [][]int) {
	if q.Partition != AllPartitions {
		return [][]int{{q.Partition}}
	}
	var homes, others []int
	if len(q.Filter.keys) > 0 {
		homes = homesOf(q.Filter.keys[0], partitions)
		bands = append(bands, homes)
	}
	for i := range partitions {
		if !slices.Contains(homes, i) {
			others = append(others, i)
		}
	}
	return slices.AppendSeq(bands, slices.Chunk(others, BandWidth))
}

// homesOf returns the partitions to which the default partitioners of Java, librdkafka and Sarama send a key.
func homesOf(key []byte, partitions int) []int {
	java := kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: key}, partitions)
	librdkafka := int(crc32.ChecksumIEEE(key) % uint32(partitions))
	hash := fnv.New32a()
	_, _ = hash.Write(key)
	sarama := int(int32(hash.Sum32())) % partitions
	return slices.Compact(slices.Sorted(slices.Values([]int{java, librdkafka, max(sarama, -sarama)})))
}

// subject names all that gives a cursor its meaning. A topic that is created again has other partition ids.
func (q Query) subject(topic []Partition) string {
	return fmt.Sprintf("cursor %d %d %t %q", topic[0].ID, q.Partition, q.From == nil, q.Filter.keys)
}

func (q Query) encode(topic []Partition, c cursor) string {
	numbers := []int64{int64(c.partitions), int64(c.band)}
	for _, offset := range c.offsets {
		numbers = append(numbers, int64(offset))
	}
	return pack(q.subject(topic), numbers)
}

func (q Query) decode(topic []Partition, token string) (cursor, error) {
	numbers, ok := unpack(q.subject(topic), token)
	if !ok || len(numbers) < 2 || numbers[0] < 1 || numbers[0] > int64(len(topic)) {
		return cursor{}, ErrBadLink
	}
	c := cursor{partitions: int(numbers[0]), band: int(numbers[1])}
	for _, n := range numbers[2:] {
		c.offsets = append(c.offsets, ledger.Offset(n))
	}
	if bands := q.bands(c.partitions); c.band >= len(bands) || len(bands[c.band]) != len(c.offsets) {
		return cursor{}, ErrBadLink
	}
	return c, nil
}

// pack writes numbers that are not negative for a link, behind a checksum of them and their subject. The checksum catches
// accidents. It is no secret, so what unpack returns must still be checked.
func pack(subject string, numbers []int64) string {
	var data []byte
	for _, n := range numbers {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, checksum(subject, data)), data...))
}

func unpack(subject, token string) (numbers []int64, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(data) < crc32.Size || binary.BigEndian.Uint32(data) != checksum(subject, data[crc32.Size:]) {
		return nil, false
	}
	for data = data[crc32.Size:]; len(data) > 0; {
		n, size := binary.Uvarint(data)
		if size <= 0 || n > math.MaxInt64 {
			return nil, false
		}
		numbers, data = append(numbers, int64(n)), data[size:]
	}
	return numbers, true
}

// linkVersion changes whenever the meaning of a link's numbers does. A gateway of another version then refuses the link.
const linkVersion = "1 "

func checksum(subject string, data []byte) uint32 {
	return crc32.ChecksumIEEE(append([]byte(linkVersion+subject), data...))
}
